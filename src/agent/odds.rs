//! How sure a model was of a choice, from the probabilities of the tokens that it wrote.

use serde::Deserialize;

/// A token of a reply, as Ollama reports it.
#[derive(Debug, Clone, Deserialize)]
pub struct Token {
    token: String,
    /// The likeliest tokens at its place, before any schema ruled some out.
    top_logprobs: Vec<Candidate>,
}

#[derive(Debug, Clone, Deserialize)]
struct Candidate {
    token: String,
    logprob: f64,
}

/// For a reply such as `{"label": "done"}`, the probability that its one value would have been among
/// `values`. `None` if the server gave no probabilities.
pub fn of_any(tokens: &[Token], values: &[&str]) -> Option<f64> {
    let value_in = |json: &str| json.splitn(4, '"').nth(3).unwrap_or_default().to_string();
    let fits = |start: &str| {
        let whole = values.iter().map(|value| format!("{value}\""));
        !start.is_empty()
            && whole.into_iter().any(|value| value.starts_with(start) || start.starts_with(&value))
    };

    let mut written = String::new();
    let mut odds = None;
    for Token { token, top_logprobs } in tokens {
        let value = value_in(&format!("{written}{token}"));
        if value.contains('"') {
            break;
        }
        // A token that is only a part of a character cannot be compared.
        if !value.is_empty() && fits(&value) {
            let fitting = top_logprobs.iter().filter(|it| fits(&value_in(&format!("{written}{}", it.token))));
            odds = Some(odds.unwrap_or(1.0) * fitting.map(|it| it.logprob.exp()).sum::<f64>());
        }
        written += token;
    }
    odds
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first candidate at each place is the one that was written.
    fn reply(places: &[&[(&str, f64)]]) -> Vec<Token> {
        let candidate =
            |(token, odds): &(&str, f64)| Candidate { token: token.to_string(), logprob: odds.ln() };
        let token = |place: &&[(&str, f64)]| Token {
            token: place[0].0.to_string(),
            top_logprobs: place.iter().map(candidate).collect(),
        };
        places.iter().map(token).collect()
    }

    #[test]
    fn the_odds_are_those_of_all_the_values_together() {
        let tokens = reply(&[
            &[("{\"label\":", 0.5)],
            &[(" \"", 0.5)],
            &[("my", 0.6), ("to", 0.2), ("done", 0.2)],
            &[("_task", 0.5), ("_wish", 0.5)],
            &[("\"}", 0.9)],
        ]);
        assert!((of_any(&tokens, &["my_task", "todo"]).unwrap() - 0.4).abs() < 1e-9);
        assert!((of_any(&tokens, &["my_task", "my_wish"]).unwrap() - 0.6).abs() < 1e-9);
        assert_eq!(of_any(&[], &["my_task"]), None);
    }
}
