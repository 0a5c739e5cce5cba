//! What a hub without members shows: how to begin.

use maud::{Markup, html};

use super::widgets::command;
use crate::{
    view::fleet::Resource,
    web::{app::Visit, shown::Board},
};

pub fn welcome(visit: &Visit, board: &Board) -> Markup {
    let (advice, namespace) = (&visit.settings().advice, visit.shown.viewer.namespace.as_deref());
    let is_installed = board.snapshot.kind(Resource::Members).is_some();
    let install = "helm install hubtender manifests/chart --namespace hubtender-system --create-namespace \
                   --set image.repository=IMAGE";
    let add = "member add edge-1 --from-kubeconfig edge-1.yaml --label fleet=all";
    html! {
        section #welcome .panel.sheet {
            @if let Some(error) = board.snapshot.errors.get(&Resource::Members) {
                h1 { "The members cannot be read" }
                p { (error) @if let Some(namespace) = namespace { " in namespace " (namespace) } "." }
                p { "If you have rights in another namespace, name it:" }
                (command(&advice.hubtender("ui", Some("NAMESPACE"))))
            } @else {
                h1 { @if is_installed { "No members yet" } @else { "hubtender is not installed on this hub" } }
                p.muted {
                    "A member is a cluster that this hub delivers to. This page changes as soon as there is one."
                }
                ol.steps {
                    @if !is_installed {
                        li {
                            p { "Check that this is the right context, and install hubtender from a checkout." }
                            (command(install))
                        }
                    }
                    li {
                        p { "Add a cluster by its kubeconfig. Cluster API's Clusters join by themselves." }
                        (command(&advice.hubtender(add, namespace)))
                    }
                    li {
                        p { "Deliver a folder of manifests to it." }
                        (command(&advice.hubtender("create delivery app -f manifests -l fleet=all", namespace)))
                    }
                }
            }
        }
    }
}
