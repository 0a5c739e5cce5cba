//! Aligned columns, as kubectl prints them.

use super::line::{Line, Tone};

const GAP: usize = 2;

pub struct Table {
    rows: Vec<Vec<Line>>,
}

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { rows: vec![headings.into_iter().map(|heading| Line::toned(Tone::Strong, heading)).collect()] }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Line>) {
        self.rows.push(cells.into_iter().collect());
    }

    pub fn lines(self) -> Vec<Line> {
        let columns = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let widest = |column: usize| self.rows.iter().filter_map(|row| row.get(column)).map(Line::width).max();
        let widths: Vec<_> = (0..columns).filter_map(widest).collect();
        let join = |row: Vec<Line>| {
            let mut line = Line::default();
            let mut start = 0_usize;
            for (cell, width) in row.into_iter().zip(&widths) {
                if cell.width() > 0 {
                    let padding = " ".repeat(start.saturating_sub(line.width()));
                    line = line.plain(padding).then(cell);
                }
                start += width + GAP;
            }
            line
        };
        self.rows.into_iter().map(join).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::{super::render, *};

    #[test]
    fn columns_line_up_by_width_and_rows_end_without_padding() {
        let mut table = Table::new(["A", "B", "C"]);
        table.row(["日本", "", "x"].map(Line::from));
        table.row(["a", "b", ""].map(Line::from));
        assert_eq!(render(&table.lines(), false), "A     B  C\n日本     x\na     b\n");
    }
}
