//! Places boxes and routes arrows, with `layout-rs`. No text reaches it, and no markup comes from it.

use itertools::Itertools;
pub(super) use layout::core::geometry::Point;
use layout::{
    core::{
        base::Orientation::TopToBottom,
        format::{ClipHandle, RenderBackend},
        geometry::Position,
        style::StyleAttr,
    },
    std_shapes::shapes::{Arrow, Element, ShapeKind},
    topo::layout::VisualGraph,
};

/// The space that is kept around a box.
const HALO: Point = Point { x: 28.0, y: 26.0 };

pub(super) struct Drawing {
    /// The top left corner of each box.
    pub(super) corners: Vec<Point>,
    /// For each edge, an SVG path from the earlier of its boxes to the later.
    pub(super) paths: Vec<String>,
    pub(super) size: Point,
}

/// Lays out boxes of these sizes so that `edges` to later boxes point down, and the others up.
pub(super) fn arrange(sizes: &[Point], edges: &[(usize, usize)]) -> Drawing {
    let mut graph = VisualGraph::new(TopToBottom);
    graph.dag.set_validate(false);
    let nodes = sizes.iter().map(|&size| {
        let mut element =
            Element::create(ShapeKind::new_box(""), StyleAttr::simple(), TopToBottom, size);
        element.pos = Position::new(Point::zero(), size, Point::zero(), HALO);
        graph.add_node(element)
    });
    let nodes = nodes.collect_vec();

    // The library's search for a cycle tries every path. In this order, it never has one to try.
    for (index, &(from, to)) in
        edges.iter().enumerate().sorted_by_key(|(_, (from, to))| from.min(to))
    {
        if from == to {
            continue;
        }
        // No arrow has a label, which could make the library panic.
        let arrow = Arrow { properties: Some(index.to_string()), ..Arrow::default() };
        graph.add_edge(arrow, nodes[from.min(to)], nodes[from.max(to)]);
    }

    let mut drawing = Drawing {
        paths: vec![String::new(); edges.len()],
        corners: Vec::new(),
        size: Point::zero(),
    };
    graph.do_it(false, false, false, &mut drawing);

    // The library folds an arrow from a box to itself onto one point.
    for (path, &(node, _)) in
        drawing.paths.iter_mut().zip(edges).filter(|(_, (from, to))| from == to)
    {
        let Point { x, y } =
            drawing.corners[node].add(Point::new(sizes[node].x, sizes[node].y / 2.0));
        let rise = sizes[node].y / 3.0;
        *path = format!(
            "M{x:.0} {:.0}c{reach} 0 {reach} {up:.0} 0 {up:.0}",
            y + rise,
            reach = HALO.x,
            up = -2.0 * rise
        );
    }
    drawing
}

impl Drawing {
    fn include(&mut self, point: Point) {
        self.size =
            Point::new(self.size.x.max(point.x + HALO.x), self.size.y.max(point.y + HALO.y));
    }
}

impl RenderBackend for Drawing {
    fn draw_rect(
        &mut self,
        corner: Point,
        size: Point,
        _: &StyleAttr,
        _: Option<String>,
        _: Option<ClipHandle>,
    ) {
        self.corners.push(corner);
        self.include(corner.add(size));
    }

    fn draw_arrow(
        &mut self,
        path: &[(Point, Point)],
        _: bool,
        _: (bool, bool),
        _: &StyleAttr,
        edge: Option<String>,
        _: &str,
    ) {
        let Some(edge) = edge.and_then(|edge| edge.parse::<usize>().ok()) else { return };
        let commands = [("M", "C"), (" ", " ")].into_iter().chain(std::iter::repeat(("S", " ")));
        for ((first, second), &(a, b)) in commands.zip(path) {
            self.paths[edge] +=
                &format!("{first}{:.0} {:.0}{second}{:.0} {:.0}", a.x, a.y, b.x, b.y);
            self.include(a);
            self.include(b);
        }
    }

    fn draw_line(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_circle(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_text(&mut self, _: Point, _: &str, _: &StyleAttr) {}

    fn create_clip(&mut self, _: Point, _: Point, _: usize) -> ClipHandle {
        0
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_graph_is_drawn_whole_with_its_boxes_apart(
            sizes in vec((40.0..300.0, 20.0..150.0), 1..24),
            edges in vec((0..24_usize, 0..24_usize), 0..40),
        ) {
            let sizes = sizes.into_iter().map(|(x, y)| Point::new(x, y)).collect_vec();
            let edges = edges.iter().map(|(from, to)| (from % sizes.len(), to % sizes.len())).unique().collect_vec();
            let drawing = arrange(&sizes, &edges);

            prop_assert!(drawing.paths.iter().all(|path| path.starts_with('M') && !path.contains("NaN")));
            let boxes = drawing.corners.iter().zip_eq(&sizes).map(|(corner, size)| (*corner, corner.add(*size))).collect_vec();
            for (index, (start, end)) in boxes.iter().enumerate() {
                prop_assert!(start.x >= 0.0 && start.y >= 0.0);
                let is_apart = |(other_start, other_end): &(Point, Point)| {
                    end.x <= other_start.x || other_end.x <= start.x || end.y <= other_start.y || other_end.y <= start.y
                };
                prop_assert!(boxes[..index].iter().all(is_apart));
            }
        }
    }
}
