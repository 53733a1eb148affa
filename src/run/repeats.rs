//! Stopping a model that makes the same call, and gets the same result, lap after lap.

use std::collections::HashMap;

use serde_json::Value;

use crate::agent::Call;
use crate::mcp::{Content, ToolResult};
use crate::sys::stop::{Cause, Stop};
use crate::sys::{Error, Result, text};

const MAX_REPEATS: usize = 3;

/// By a digest of each call and its result.
#[derive(Default)]
pub struct Repeats(HashMap<String, Repeat>);

#[derive(Default)]
struct Repeat {
    last_lap: usize,
    times_in_a_row: usize,
}

impl Repeats {
    pub fn note(&mut self, lap: usize, call: &Call, result: &ToolResult) -> Result<(), Stop> {
        let mut arguments = Value::Object(call.arguments.clone());
        arguments.sort_all_objects();
        let arguments = arguments.to_string();
        let (Ok(Content { text: told, .. }) | Err(told)) = result;
        let images = result.iter().flat_map(|content| &content.images).map(|image| &image.base64);

        let repeat =
            self.0.entry(text::digest([&call.name, &arguments, told].into_iter().chain(images))).or_default();
        repeat.times_in_a_row = if repeat.last_lap + 1 >= lap { repeat.times_in_a_row + 1 } else { 1 };
        repeat.last_lap = lap;
        if repeat.times_in_a_row < MAX_REPEATS {
            return Ok(());
        }
        let error = Error::new(format!(
            "the model repeated one `{}` call three times, and each time got: {}",
            call.name,
            text::clip(told, 200)
        ));
        Err(Stop::new(Cause::RepeatedCall, error.fix("Make the job clearer, or use a stronger model.")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is a lap, the call's arguments, and its result.
    fn is_stopped(steps: &[(usize, &str, &str)]) -> bool {
        let mut repeats = Repeats::default();
        steps.iter().any(|(lap, arguments, result)| {
            let call = Call {
                name: "read".into(),
                arguments: serde_json::from_str(arguments).unwrap(),
                defect: None,
            };
            repeats.note(*lap, &call, &Ok(result.to_string().into())).is_err()
        })
    }

    #[test]
    fn only_the_same_call_and_result_in_three_laps_in_a_row_stops_a_run() {
        let [call, reordered] = [r#"{"a":1,"b":2}"#, r#"{"b":2,"a":1}"#];
        assert!(is_stopped(&[(1, call, "x"), (2, reordered, "x"), (3, call, "x")]));
        assert!(!is_stopped(&[(1, call, "x"), (2, call, "x"), (3, call, "changed")]));
        assert!(!is_stopped(&[(1, call, "x"), (2, call, "x"), (4, call, "x")]));
    }
}
