//! Tables for standard output. Columns line up by the width that text has on a terminal.

use unicode_width::UnicodeWidthStr;

use crate::output::Colour;

pub(crate) struct Cell(String, Colour);

impl Cell {
    pub(crate) fn coloured(text: impl Into<String>, colour: Colour) -> Self {
        Self(text.into(), colour)
    }
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self(text.into(), Colour::Plain)
    }
}

/// Lines up cells that are already printable, for standard output.
pub(crate) fn table<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [Cell; N]>) -> String {
    let rows: Vec<[Cell; N]> =
        [heads.map(|head| Cell::coloured(head, Colour::Dim))].into_iter().chain(rows).collect();
    let mut widths = [0; N];
    for row in &rows {
        for (width, Cell(text, _)) in widths.iter_mut().zip(row) {
            *width = text.width().max(*width);
        }
    }
    let line = |row: &[Cell; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(Cell(text, colour), width)| colour.out(text) + &" ".repeat(width + 2 - text.width()));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wide_character_takes_two_columns() {
        let text = table(["", ""], [["日本".into(), "a".into()], ["ab".into(), "b".into()]]);
        assert!(text.ends_with("\n日本  a\nab    b"), "{text}");
    }
}
