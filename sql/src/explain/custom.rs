//! Users' operators, by what they declare.

use thalweg_plan::custom::{CustomSpec, Declared, DeclaredState};

use super::Described;

pub fn describe(spec: &CustomSpec) -> Described {
    let state = |Declared { windows, states, .. }: &Declared| match windows {
        Some(windows) => (format!("a value for each key in each of its open {windows}"), true),
        None => {
            let one = |state: &DeclaredState| {
                format!("the {} '{}' (version {}), ", state.kind.name(), state.name, state.version)
            };
            (format!("{}the timers of each key", states.iter().map(one).collect::<String>()), false)
        }
    };
    Described { sql: format!("runs the {}", spec.code), state: spec.keyed.as_ref().map(state) }
}
