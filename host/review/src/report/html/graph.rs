//! The control-flow graph, as SVG.

use std::ops::Range;

use itertools::Itertools;
use maud::{Markup, html};
use warplock_sass::{Block, Kernel, demangle};

use super::{
    MAX_BLOCKS,
    cell::{Cell, Skeleton},
    layout::{Point, arrange},
    listing, window,
};
use crate::names::shortened;

/// The size of a character of the style sheet's monospaced font, with its line spacing.
const GLYPH: Point = Point { x: 6.7, y: 16.0 };
const PADDING: Point = Point { x: 8.0, y: 4.0 };
/// Of a block's instructions that are no part of a lock or a finding, this many are shown.
const MAX_PLAIN_LINES: usize = 8;
const MAX_COLUMNS: usize = 40;

/// A basic block.
struct Node {
    texts: Vec<Text>,
    /// The class of its most telling instruction.
    class: &'static str,
    spins: bool,
}

/// A block's address, an instruction or a caption.
struct Text {
    class: Option<&'static str>,
    lines: Vec<String>,
    /// Where it leads.
    instruction: usize,
}

impl Text {
    fn new(class: Option<&'static str>, text: &str, instruction: usize) -> Self {
        let options = textwrap::Options::new(MAX_COLUMNS).subsequent_indent("\u{a0}\u{a0}");
        let lines = textwrap::wrap(&shortened(text), options).into_iter().map_into().collect();
        Self { class, lines, instruction }
    }
}

/// The arrowhead that every graph uses.
pub(super) fn definitions() -> Markup {
    html! {
        svg #definitions aria-hidden="true" {
            marker #arrow viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8"
                markerUnits="userSpaceOnUse" orient="auto-start-reverse" {
                path d="M0 0L8 4L0 8Z" {}
            }
        }
    }
}

pub(super) fn pane(
    cell: &Cell<'_>,
    sass: &Kernel,
    skeleton: &Skeleton,
    blocks: &[Block],
) -> Markup {
    let block_of =
        |instruction| blocks.partition_point(|block| block.instructions.end <= instruction);
    let drawn = window(blocks.len(), block_of(cell.focus), MAX_BLOCKS);
    let nodes = blocks[drawn.clone()]
        .iter()
        .map(|block| Node::new(cell, sass, skeleton, block))
        .collect_vec();
    let edges = edges(blocks, &drawn);
    let drawing = arrange(&nodes.iter().map(Node::size).collect_vec(), &edges);

    // The pane scrolls to an element, and none of a drawing's will do.
    let landmark = |class: &str, instruction| {
        let corner =
            block_of(instruction).checked_sub(drawn.start).and_then(|it| drawing.corners.get(it));
        html! {
            @if let Some(corner) = corner {
                @let (left, top) = (100.0 * corner.x / drawing.size.x, 100.0 * corner.y / drawing.size.y);
                div .landmark.(class) style=(format!("left:{left:.1}%;top:{top:.1}%")) {}
            }
        }
    };
    let picture = html! {
        svg viewBox=(format!("0 0 {:.0} {:.0}", drawing.size.x, drawing.size.y))
            style=(format!("--width:{:.0}px", drawing.size.x)) aria-label="Control-flow graph" {
            @for (&(from, to), path) in edges.iter().zip(&drawing.paths) {
                path .up[to < from].spin[nodes[from].spins && nodes[to].spins] d=(path) {}
            }
            @for (node, &corner) in nodes.iter().zip(&drawing.corners) { (node.draw(cell, corner)) }
        }
        (landmark("focus", cell.focus))
        @for (index, finding) in cell.kernel.findings().iter().enumerate() {
            (landmark(&format!("f{index}"), finding.labels()[0].instruction()))
        }
    };
    let note = match drawn.len() < blocks.len() {
        true => format!("{} blocks of {}", drawn.len(), blocks.len()),
        false => String::new(),
    };
    listing::pane("graph", "Control flow", &note, &picture)
}

/// The edges among the blocks that are drawn, which are counted from the first of those.
fn edges(blocks: &[Block], drawn: &Range<usize>) -> Vec<(usize, usize)> {
    let all =
        drawn.clone().flat_map(|from| blocks[from].edges.iter().map(move |edge| (from, edge.to)));
    let within = all.filter(|(_, to)| drawn.contains(to));
    within.map(|(from, to)| (from - drawn.start, to - drawn.start)).unique().collect()
}

impl Node {
    fn new(cell: &Cell<'_>, sass: &Kernel, skeleton: &Skeleton, block: &Block) -> Self {
        let first = &sass.instructions()[block.instructions.start];
        let function = first.starts_function().map(demangle).unwrap_or_default();
        let heading = format!("{:04x} {function}", first.address());
        let mut texts = vec![Text::new(Some("address"), &heading, block.instructions.start)];

        let mut plain = 0;
        for (&index, text) in skeleton.range(block.instructions.clone()) {
            let is_plain = !cell.is_telling(index);
            plain += usize::from(is_plain);
            if !is_plain {
                let caption = format!("↳ {}", cell.caption(index));
                texts.push(Text::new(None, text, index));
                texts.push(Text::new(Some(cell.class(index)), &caption, index));
            } else if plain <= MAX_PLAIN_LINES {
                texts.push(Text::new(None, text, index));
            } else if texts.last().is_some_and(|last| last.lines != ["…"]) {
                texts.push(Text::new(None, "…", index));
            }
        }

        let spins = block.instructions.clone().any(|index| cell.spins(index));
        let has =
            |class: &&str| block.instructions.clone().any(|index| cell.class(index) == *class);
        let class =
            if spins { Some("spin") } else { ["fault", "park", "release"].into_iter().find(has) };
        Self { texts, class: class.unwrap_or("aside"), spins }
    }

    fn size(&self) -> Point {
        let lines = || self.texts.iter().flat_map(|text| &text.lines);
        let columns = lines().map(|line| line.chars().count()).max().unwrap_or_default();
        Point::new(columns as f64 * GLYPH.x, lines().count() as f64 * GLYPH.y)
            .add(PADDING.scale(2.0))
    }

    /// The keyboard passes over its links, which lead nowhere that the listing does not show.
    fn draw(&self, cell: &Cell<'_>, corner: Point) -> Markup {
        let (size, mut rows) = (self.size(), (1..).map(|row| f64::from(row) * GLYPH.y));
        html! {
            g .(self.class) transform=(format!("translate({:.0} {:.0})", corner.x, corner.y)) {
                a href=[cell.link(self.texts[0].instruction)] tabindex="-1" { rect width=(size.x.ceil()) height=(size.y) {} }
                @for text in &self.texts {
                    a href=[cell.link(text.instruction)] tabindex="-1" {
                        text class=[text.class] {
                            @for (line, y) in text.lines.iter().zip(&mut rows) { tspan x=(PADDING.x) y=(y) { (line) } }
                        }
                    }
                }
            }
        }
    }
}
