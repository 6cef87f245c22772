//! The results of a benchmark run, as a bar chart of speed-ups.

use plotters::{
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::results::{Results, Row, rounded};

const WIDTH: u32 = 1000;
const LABEL_WIDTH: u32 = 440;
const ROW_HEIGHT: u32 = 20;
/// The caption, the axis and the margins.
const FRAME_HEIGHT: u32 = 110;
const FONT: (&str, u32) = ("sans-serif", 15);
const AHEAD: RGBColor = RGBColor(0x00, 0x72, 0xb2);
const BEHIND: RGBColor = RGBColor(0xd5, 0x5e, 0x00);

/// Bars grow from 1× on a logarithmic axis, so a loss is as long as a win of the same factor.
pub(super) fn svg(results: &Results) -> anyhow::Result<String> {
    let speedups = || results.rows.iter().map(Row::speedup);
    let axis = speedups().fold(1.0, f64::min) / 1.5..speedups().fold(1.0, f64::max) * 3.0;
    let (left, rows) = (axis.start, results.rows.len() as u32);

    let mut svg = String::new();
    let page = SVGBackend::with_string(&mut svg, (WIDTH, FRAME_HEIGHT + rows * ROW_HEIGHT))
        .into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .caption(format!("warplock beside its peers on {}", results.device), (FONT.0, 22))
        .margin(12)
        .margin_left(LABEL_WIDTH)
        .x_label_area_size(45)
        .build_cartesian_2d(axis.log_scale(), f64::from(rows)..0.0)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .disable_y_axis()
        .light_line_style(TRANSPARENT)
        .x_label_formatter(&|speedup| format!("{speedup}×"))
        .x_desc("the peer's time divided by ours")
        .label_style(FONT)
        .draw()?;

    let text = |side| TextStyle::from(FONT.into_font()).pos(Pos::new(side, VPos::Center));
    let area = chart.plotting_area();
    for (top, row) in (0..rows).map(f64::from).zip(&results.rows) {
        let (speedup, middle) = (row.speedup(), top + 0.5);
        let colour = if speedup >= 1.0 { AHEAD } else { BEHIND };
        area.draw(&Rectangle::new([(1.0, top + 0.15), (speedup, top + 0.85)], colour.filled()))?;
        let (x, y) = area.map_coordinate(&(left, middle));
        page.draw_text(
            &format!("{} vs {}", row.workload, row.peer_name),
            &text(HPos::Right),
            (x - 6, y),
        )?;
        let (x, y) = area.map_coordinate(&(speedup.max(1.0), middle));
        page.draw_text(&format!("{}×", rounded(speedup)), &text(HPos::Left), (x + 6, y))?;
    }
    page.present()?;
    drop((chart, page));
    Ok(svg)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::results::tests::example;

    #[test]
    fn each_row_has_a_label_a_figure_and_a_bar_in_its_colour() {
        let svg = svg(&example()).unwrap();
        for expected in ["hot vs cuda::atomic&lt;T&gt;", "96.5×", "0.800×", "#0072B2", "#D55E00"]
        {
            assert_eq!(svg.matches(expected).count(), 1, "{expected} in {svg}");
        }
    }
}
