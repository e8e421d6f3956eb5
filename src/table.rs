//! Tables for standard output. Columns line up by the width that text has on a terminal.

use std::collections::BTreeMap;

use unicode_width::UnicodeWidthStr;

use crate::output::Colour;
use crate::tasks::fitted;

const GAP: usize = 2;
const MIN_CUT_WIDTH: usize = 20;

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

/// How a table is narrowed to a screen.
pub(crate) struct Narrowing {
    pub(crate) screen: usize,
    /// The column whose text is cut.
    pub(crate) cut: usize,
    /// The columns that go, in this order, while too little would be left of that one.
    pub(crate) dropped: &'static [usize],
}

/// Lines up cells that are already printable, for standard output.
pub(crate) fn table<const N: usize>(heads: [&str; N], rows: impl IntoIterator<Item = [Cell; N]>) -> String {
    narrowed(heads, rows, &Narrowing { screen: usize::MAX, cut: 0, dropped: &[] })
}

pub(crate) fn narrowed<const N: usize>(
    heads: [&str; N],
    rows: impl IntoIterator<Item = [Cell; N]>,
    Narrowing { screen, cut, dropped }: &Narrowing,
) -> String {
    let rows: Vec<[Cell; N]> =
        [heads.map(|head| Cell::coloured(head, Colour::Dim))].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.0.width())).max();
    let mut widths = BTreeMap::from_iter((0..N).map(|column| (column, width(column).unwrap_or(0))));
    let room = |widths: &BTreeMap<usize, usize>| {
        let others = widths.iter().filter(|(column, width)| *column != cut && **width > 0);
        screen.saturating_sub(others.map(|(_, width)| width + GAP).sum())
    };
    for column in *dropped {
        if room(&widths) < MIN_CUT_WIDTH {
            widths.remove(column);
        }
    }
    let room = room(&widths).max(MIN_CUT_WIDTH / 2);
    widths.entry(*cut).and_modify(|width| *width = room.min(*width));
    let line = |row: &[Cell; N]| {
        let cells = widths.iter().filter_map(|(column, width)| {
            let Cell(text, colour) = row.get(*column)?;
            let text = if text.width() > *width { fitted(text, *width) } else { text.clone() };
            Some(colour.out(&text) + &" ".repeat((width + GAP).saturating_sub(text.width())))
        });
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

    #[test]
    fn a_narrow_screen_cuts_one_column_and_then_drops_others() {
        for (screen, length, has_last) in [(80, 44, true), (36, 36, true), (30, 30, false)] {
            let row = ["a".into(), "b".repeat(30).into(), "ccccccccc".into()];
            let text = narrowed(["", "", ""], [row], &Narrowing { screen, cut: 1, dropped: &[2] });
            let line = text.lines().last().unwrap();
            assert_eq!((line.width(), line.ends_with('c')), (length, has_last), "{text}");
        }
    }
}
