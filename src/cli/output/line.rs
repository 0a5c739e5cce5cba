//! One line of output, made of styled spans. Control characters are escaped as text is added.

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Warn,
    Bad,
}

impl Tone {
    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Warn => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line(Vec<(Tone, String)>);

impl<T: AsRef<str>> From<T> for Line {
    fn from(text: T) -> Self {
        Self::toned(Tone::Plain, text)
    }
}

impl Line {
    pub fn toned(tone: Tone, text: impl AsRef<str>) -> Self {
        Self::default().with(tone, text)
    }

    pub fn with(mut self, tone: Tone, text: impl AsRef<str>) -> Self {
        let mut escaped = String::new();
        for c in text.as_ref().chars() {
            if is_unsafe(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
        }
        self.0.push((tone, escaped));
        self
    }

    pub fn plain(self, text: impl AsRef<str>) -> Self {
        self.with(Tone::Plain, text)
    }

    pub fn then(mut self, rest: Self) -> Self {
        self.0.extend(rest.0);
        self
    }

    /// The columns that it takes on a terminal.
    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    /// Shortens the line to `width` columns, ending it with an ellipsis.
    pub fn truncate(self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let mut used = 0;
        let mut fits = |c: &char| {
            used += c.width().unwrap_or(0);
            used < width
        };
        let kept = self.0.into_iter().map(|(tone, text)| (tone, text.chars().take_while(&mut fits).collect()));
        Self(kept.collect()).plain("…")
    }

    pub fn render(&self, has_colour: bool) -> String {
        let paint = |(tone, text): &(Tone, String)| {
            let style = if has_colour && !text.is_empty() { tone.style() } else { Style::new() };
            format!("{style}{text}{style:#}")
        };
        self.0.iter().map(paint).collect()
    }
}

/// Control characters, line separators, and the marks that reorder text.
pub(super) fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_steer_the_terminal() {
        let line = Line::toned(Tone::Bad, "a\x1b[2J\r\nb\u{9b}\u{202e}é");
        assert_eq!(line.render(false), r"a\u{1b}[2J\r\nb\u{9b}\u{202e}é");
        assert_eq!(Line::toned(Tone::Bad, "a").plain("b").render(true), "\x1b[31ma\x1b[0mb");
    }

    #[test]
    fn each_tone_has_its_escape_code() {
        for (tone, code) in [(Tone::Strong, 1), (Tone::Faint, 2), (Tone::Good, 32), (Tone::Warn, 33), (Tone::Bad, 31)] {
            assert_eq!(Line::toned(tone, "a").render(true), format!("\x1b[{code}ma\x1b[0m"));
            assert_eq!(Line::toned(tone, "").render(true), "");
        }
    }

    #[test]
    fn truncation_counts_columns() {
        assert_eq!(Line::from("日本語").plain("ab").truncate(6).render(false), "日本…");
        assert_eq!(Line::from("日本語").truncate(6).render(false), "日本語");
    }
}
