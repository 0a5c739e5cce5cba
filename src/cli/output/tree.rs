//! Draws nested lines as a tree.

use super::line::{Line, Tone};

pub struct Tree {
    pub line: Line,
    pub children: Vec<Tree>,
}

impl Tree {
    pub fn lines(self) -> Vec<Line> {
        let mut lines = vec![self.line];
        let count = self.children.len();
        for (index, child) in self.children.into_iter().enumerate() {
            let (first, rest) = if index + 1 == count { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            let branches = std::iter::once(first).chain(std::iter::repeat(rest));
            lines.extend(branches.zip(child.lines()).map(|(branch, line)| Line::toned(Tone::Faint, branch).then(line)));
        }
        lines
    }
}
