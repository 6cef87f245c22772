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

/// The size of a character of the style sheet's monospaced font, with its line spacing.
const GLYPH: Point = Point { x: 6.7, y: 16.0 };
const PADDING: Point = Point { x: 8.0, y: 4.0 };
/// Of a block's instructions that are no part of a lock or a finding, this many are shown.
const MAX_PLAIN_LINES: usize = 8;
const MAX_COLUMNS: usize = 40;

/// A basic block.
struct Node {
    /// Each with its class.
    lines: Vec<(&'static str, String)>,
    /// The class of its most telling instruction.
    class: &'static str,
    spins: bool,
    link: Option<String>,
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

pub(super) fn pane(cell: &Cell<'_>, sass: &Kernel, skeleton: &Skeleton) -> Markup {
    let blocks = sass.blocks();
    let focus = blocks.partition_point(|block| block.instructions.end <= cell.focus);
    let drawn = window(blocks.len(), focus, MAX_BLOCKS);
    let nodes = blocks[drawn.clone()]
        .iter()
        .map(|block| Node::new(cell, sass, skeleton, block))
        .collect_vec();
    let edges = edges(&blocks, &drawn);
    let drawing = arrange(&nodes.iter().map(Node::size).collect_vec(), &edges);

    let picture = html! {
        svg viewBox=(format!("0 0 {:.0} {:.0}", drawing.size.x, drawing.size.y))
            style=(format!("--width:{:.0}px", drawing.size.x)) aria-label="Control-flow graph" {
            @for (&(from, to), path) in edges.iter().zip(&drawing.paths) {
                path .up[to < from].spin[nodes[from].spins && nodes[to].spins] d=(path) {}
            }
            @for (node, &corner) in nodes.iter().zip(&drawing.corners) { (node.draw(corner)) }
        }
        @let corner = drawing.corners[focus - drawn.start];
        @let (left, top) = (100.0 * corner.x / drawing.size.x, 100.0 * corner.y / drawing.size.y);
        div .focus style=(format!("left:{left:.1}%;top:{top:.1}%")) {}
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
        let mut lines = vec![("address", format!("{:04x} {function}", first.address()))];

        let structure = skeleton.range(block.instructions.clone());
        let mut plain = 0;
        for (&index, text) in structure.clone() {
            let (class, caption) = (cell.class(index), cell.caption(index));
            let is_plain = !cell.is_telling(index);
            plain += usize::from(is_plain);
            if !is_plain {
                lines.extend([("", text.clone()), (class, format!("↳ {caption}"))]);
            } else if plain <= MAX_PLAIN_LINES {
                lines.push(("", text.clone()));
            } else if lines.last().is_some_and(|(_, last)| last != "…") {
                lines.push(("", "…".to_owned()));
            }
        }
        lines.iter_mut().for_each(|(_, text)| text.truncate(text.floor_char_boundary(MAX_COLUMNS)));

        let spins = block.instructions.clone().any(|index| cell.spins(index));
        let has =
            |class: &&str| block.instructions.clone().any(|index| cell.class(index) == *class);
        let class = if spins { Some("spin") } else { ["park", "release"].into_iter().find(has) };
        let link = structure.map(|(&index, _)| index).next().and_then(|index| cell.link(index));
        Self { lines, class: class.unwrap_or("aside"), spins, link }
    }

    fn size(&self) -> Point {
        let columns =
            self.lines.iter().map(|(_, text)| text.chars().count()).max().unwrap_or_default();
        Point::new(columns as f64 * GLYPH.x, self.lines.len() as f64 * GLYPH.y)
            .add(PADDING.scale(2.0))
    }

    fn draw(&self, corner: Point) -> Markup {
        let size = self.size();
        html! {
            a .(self.class) href=[&self.link] transform=(format!("translate({:.0} {:.0})", corner.x, corner.y)) {
                rect width=(size.x.ceil()) height=(size.y) {}
                @for (row, (class, text)) in (1..).zip(&self.lines) {
                    text class=[Some(class).filter(|class| !class.is_empty())] x=(PADDING.x) y=(f64::from(row) * GLYPH.y) { (text) }
                }
            }
        }
    }
}
