//! Admission of Members. The author must be able to read the kubeconfig Secret, because hubtender will use it for them.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;

use super::{
    lookups::Lookups,
    review::{Malformed, Request, Verdict},
};
use crate::{
    api::{Kind, member::MemberSpec, non_empty},
    rules::{
        cause::Cause,
        member::{check_spec, needs_secret_access},
    },
    runtime::access::Right,
};

const FIELD: &str = "spec.kubeconfigSecretRef";

pub async fn validate(lookups: Arc<Lookups>, request: Request) -> Result<Verdict, Malformed> {
    let member = request.new_state::<MemberSpec>()?;
    let old = request.old_state::<MemberSpec>()?;
    if !needs_secret_access(old.as_ref().map(|old| &old.spec), &member.spec) {
        return Ok(Verdict::default());
    }
    let mut causes = check_spec(&member.spec);
    let name = non_empty(&member.spec.kubeconfig_secret_ref.name).map(Into::into);
    let right = Right { name, ..Right::new("get", &Kind::of::<Secret>(), non_empty(&member.metadata.namespace)) };
    let user = &request.user()?;
    match lookups.hub.missing_rights(Some(user), vec![right]).await {
        Ok(missing) => causes.extend(missing.iter().map(|right| {
            Cause::new(
                FIELD,
                format!("{} may not {right}; a Member's author must be able to read its Secret", user.username),
            )
        })),
        Err(error) => {
            causes.push(Cause::new(FIELD, format!("cannot check who may read the Secret: {error}; try again")))
        }
    }
    Ok(causes.into())
}
