//! Finding a day or a month that a model has made up. A small one likes to give every task a deadline.

/// `May` and `March` are names only with a capital, so all are matched with one.
const NAMES: [&str; 19] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// The first day or month that `written` names, and that `given` has neither in full nor cut short.
pub fn invented(written: &str, given: &str) -> Option<&'static str> {
    let words = |text: &str| text.split(|c: char| !c.is_alphabetic()).map(str::to_string).collect::<Vec<_>>();
    let written = words(written);
    let given = words(&given.to_lowercase());
    let is_given =
        |name: &str| given.iter().any(|word| word.len() >= 3 && name.to_lowercase().starts_with(word));
    NAMES.into_iter().find(|name| written.iter().any(|word| word == name) && !is_given(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_invented_unless_it_was_given_in_some_form() {
        assert_eq!(invented("Pay by Tuesday, 20 March.", "pay before 20 march"), Some("Tuesday"));
        assert_eq!(invented("Send it by Thursday in August", "thurs, in Aug"), None);
        assert_eq!(invented("It may be sunny", "to do"), None);
    }
}
