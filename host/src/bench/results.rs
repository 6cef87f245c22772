//! The results of a benchmark run, as a table and as JSON.

use comfy_table::{CellAlignment, Table, presets};
use itertools::Itertools;
use serde_json::{Value, json};

use super::measure::Summary;

#[derive(Debug)]
pub(super) struct Results {
    pub(super) device: String,
    pub(super) rows: Vec<Row>,
}

/// One workload beside one peer.
#[derive(Debug)]
pub(super) struct Row {
    pub(super) workload: String,
    pub(super) ours: Side,
    pub(super) peer_name: &'static str,
    pub(super) peer: Side,
}

#[derive(Clone, Debug)]
pub(super) struct Side {
    pub(super) target: String,
    pub(super) registers: u32,
    pub(super) summary: Summary,
}

impl Row {
    /// How many times faster ours is than the peer.
    pub(super) fn speedup(&self) -> f64 {
        self.peer.summary.ns / self.ours.summary.ns
    }

    fn json(&self) -> Value {
        let Self { workload, ours, peer_name, peer } = self;
        json!({
            "workload": workload,
            "target": ours.target,
            "ns": ours.summary.ns,
            "spread": ours.summary.spread,
            "samples": ours.summary.samples,
            "registers": ours.registers,
            "figures": ours.summary.figures,
            "peer": peer_name,
            "peer_target": peer.target,
            "peer_ns": peer.summary.ns,
            "peer_spread": peer.summary.spread,
            "peer_samples": peer.summary.samples,
            "peer_registers": peer.registers,
            "peer_figures": peer.summary.figures,
            "speedup": self.speedup(),
        })
    }

    fn cells(&self) -> [String; 6] {
        let time = |side: &Side| {
            format!("{} ± {:.1}%", rounded(side.summary.ns), 50.0 * side.summary.spread)
        };
        [
            self.workload.clone(),
            self.peer_name.into(),
            time(&self.ours),
            time(&self.peer),
            format!("{}×", rounded(self.speedup())),
            format!("{} / {}", self.ours.registers, self.peer.registers),
        ]
    }

    fn figure_cells(&self) -> impl Iterator<Item = [String; 5]> {
        let names =
            self.ours.summary.figures.keys().merge(self.peer.summary.figures.keys()).dedup();
        names.map(|&name| {
            let value = |side: &Side| {
                side.summary.figures.get(name).copied().map(rounded).unwrap_or_default()
            };
            [
                self.workload.clone(),
                self.peer_name.into(),
                name.into(),
                value(&self.ours),
                value(&self.peer),
            ]
        })
    }
}

impl Results {
    pub(super) fn json(&self) -> String {
        let rows: Vec<_> = self.rows.iter().map(Row::json).collect();
        format!("{:#}\n", json!({ "schema": 1, "device": self.device, "rows": rows }))
    }

    /// Markdown, which reads as well in a terminal as in the docs.
    pub(super) fn text(&self) -> String {
        let header = ["Workload", "Peer", "Ours, ns", "Peer, ns", "Speed-up", "Registers"];
        let times = table(header, 2, self.rows.iter().map(Row::cells));
        let mut text = format!("{}: median time per operation\n\n{times}\n", self.device);
        let figures: Vec<_> = self.rows.iter().flat_map(Row::figure_cells).collect();
        if !figures.is_empty() {
            text += &format!(
                "\n{}\n",
                table(["Workload", "Peer", "Figure", "Ours", "Peer's"], 3, figures)
            );
        }
        text
    }
}

fn table<const N: usize>(
    header: [&str; N],
    first_number: usize,
    rows: impl IntoIterator<Item = [String; N]>,
) -> Table {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header(header).add_rows(rows);
    for column in table.column_iter_mut().skip(first_number) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table
}

/// At least three significant digits, and no exponent.
pub(super) fn rounded(value: f64) -> String {
    let decimals = if value == 0.0 { 0 } else { (2.0 - value.abs().log10().floor()) as usize };
    format!("{value:.decimals$}")
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// A row that we win, and one with a further figure that we lose.
    pub(in crate::bench) fn example() -> Results {
        let side = |ns, registers, figures: &[(&'static str, f64)]| Side {
            target: "sm_90".into(),
            registers,
            summary: Summary {
                ns,
                spread: 0.04,
                samples: 5,
                figures: figures.iter().copied().collect(),
            },
        };
        let row = |workload: &str, ours, peer| Row {
            workload: workload.into(),
            ours,
            peer_name: "cuda::atomic<T>",
            peer,
        };
        let rows = vec![
            row("hot", side(50.0, 24, &[]), side(4823.4, 16, &[])),
            row(
                "spread",
                side(0.08, 24, &[("wait_us", 12.0)]),
                side(0.064, 16, &[("wait_us", 0.0)]),
            ),
        ];
        Results { device: "A GPU".into(), rows }
    }

    #[test]
    fn the_table_shows_wins_and_losses_alike() {
        insta::assert_snapshot!(example().text(), @r"
        A GPU: median time per operation

        | Workload | Peer            |      Ours, ns |      Peer, ns | Speed-up | Registers |
        |----------|-----------------|---------------|---------------|----------|-----------|
        | hot      | cuda::atomic<T> |   50.0 ± 2.0% |   4823 ± 2.0% |    96.5× |   24 / 16 |
        | spread   | cuda::atomic<T> | 0.0800 ± 2.0% | 0.0640 ± 2.0% |   0.800× |   24 / 16 |

        | Workload | Peer            | Figure  | Ours | Peer's |
        |----------|-----------------|---------|------|--------|
        | spread   | cuda::atomic<T> | wait_us | 12.0 |      0 |
        ");
    }

    #[test]
    fn json_has_the_fields_of_schema_1() {
        let json: Value = serde_json::from_str(&example().json()).unwrap();
        assert_eq!((&json["schema"], &json["device"]), (&json!(1), &json!("A GPU")));
        let fields = ["workload", "ns", "peer", "peer_ns"].map(|field| &json["rows"][0][field]);
        assert_eq!(json!(fields), json!(["hot", 50.0, "cuda::atomic<T>", 4823.4]));
    }
}
