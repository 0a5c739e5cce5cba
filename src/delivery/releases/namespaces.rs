//! Tells a [`Customizer`] which namespace each object goes to, which its manifest alone does not say.

use std::{collections::HashSet, sync::Arc};

use crate::{
    delivery::{inventory::ObjectId, resolve::resolve, revision::Revision},
    runtime::{ApiError, Client},
    sources::{Customizer, RenderedObject, Role, helm::Render},
};

pub struct Namespaces {
    pub default: Option<String>,
    /// By group and kind.
    pub cluster_scoped: HashSet<(String, String)>,
}

impl Namespaces {
    /// Asks the member about the kinds of `items`, if a target has a namespace.
    pub async fn read(member: &Client, revision: &Revision, items: &[Arc<RenderedObject>]) -> Result<Self, ApiError> {
        let items = if revision.customization.asks_namespaces() { items } else { &[] };
        let objects = resolve(member, items, &[], None).await?.objects.into_iter();
        let cluster_scoped =
            objects.filter(|it| !it.kind.namespaced).map(|it| (it.id.group.into(), it.id.kind.into())).collect();
        Ok(Self { default: revision.default_namespace.clone(), cluster_scoped })
    }

    /// Empty for a cluster-scoped object.
    pub fn of(&self, RenderedObject { desired, .. }: &RenderedObject) -> String {
        let namespaced = !self.cluster_scoped.contains(&(desired.group().into(), desired.kind.clone()));
        ObjectId::of(desired, namespaced, self.default.as_deref()).namespace.into()
    }

    /// The `items` that are not omitted, patched.
    pub fn customize<'a>(
        &self,
        customizer: &mut Customizer<'_>,
        items: impl IntoIterator<Item = &'a Arc<RenderedObject>>,
    ) -> Result<Vec<Arc<RenderedObject>>, String> {
        let all: Result<Vec<_>, _> = items.into_iter().map(|item| customizer.apply(item, &self.of(item))).collect();
        Ok(all?.into_iter().filter(|it| !it.is_omitted).map(|it| it.item).collect())
    }

    /// A chart's render, with the items of these `roles` customized.
    pub fn customize_render(
        &self,
        customizer: &mut Customizer<'_>,
        render: &Render,
        roles: &[Role],
    ) -> Result<Arc<Render>, String> {
        let (chosen, others): (Vec<_>, Vec<_>) =
            render.items.iter().partition(|it| it.origin.role().is_some_and(|role| roles.contains(&role)));
        let items = others.into_iter().cloned().chain(self.customize(customizer, chosen)?).collect();
        Ok(Arc::new(Render { items, digest: render.digest.clone() }))
    }
}
