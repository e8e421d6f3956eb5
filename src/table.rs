use std::io;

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
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.0.chars().count().max(*width));
    }
    let line = |row: &[Cell; N]| {
        let cells = row.iter().zip(widths).map(|(Cell(text, colour), width)| {
            colour.on(&io::stdout(), text) + &" ".repeat(width + 2 - text.chars().count())
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
