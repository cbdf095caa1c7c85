//! Chooses between the two languages in which Levee speaks to visitors.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    English,
    Chinese,
}

impl Language {
    /// The one that `Accept-Language` ranks higher (RFC 9110 §12.5.4). `None` if it names neither.
    pub fn preferred(accept_language: &str) -> Option<Self> {
        let ranked = accept_language.split(',').filter_map(|range| {
            let (tag, weight) = range.split_once(';').unwrap_or((range, "q=1"));
            let weight: f32 = weight.trim().strip_prefix("q=")?.parse().ok().filter(|weight| *weight > 0.0)?;
            let primary = tag.trim().split('-').next()?;
            let known = [("en", Self::English), ("zh", Self::Chinese)]
                .into_iter()
                .find(|(it, _)| primary.eq_ignore_ascii_case(it));
            Some((known?.1, weight))
        });
        ranked.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(language, _)| language)
    }
}

#[cfg(test)]
mod tests {
    use super::Language::{self, *};

    #[test]
    fn the_highest_weight_wins_and_then_the_first() {
        for (header, expected) in [
            ("zh-CN,zh;q=0.9,en;q=0.8", Some(Chinese)),
            ("de, ZH-tw;q=0.5, en-GB; q=0.7", Some(English)),
            ("en, zh", Some(English)),
            ("zh;q=0, fr, *", None),
        ] {
            assert_eq!(Language::preferred(header), expected, "{header}");
        }
    }
}
