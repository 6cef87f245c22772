//! A kernel's code in the forms that people compare.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;

use crate::isa::{self, Class};
use crate::names::stable_name;
use crate::{Instruction, Kernel};

/// Code without addresses or encodings. Displays with labels at the margin and the rest indented.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outline {
    lines: Vec<Line>,
}

/// A label or an instruction of an [`Outline`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Line {
    /// The text, not indented. A label ends in a colon.
    pub text: String,
    /// The index into [`Kernel::instructions`], or `None` for a label.
    pub instruction: Option<usize>,
}

impl Outline {
    /// The lines in order.
    pub fn lines(&self) -> &[Line] {
        &self.lines
    }
}

impl fmt::Display for Outline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().try_for_each(|line| {
            let indent = if line.instruction.is_some() { "    " } else { "" };
            writeln!(f, "{indent}{}", line.text)
        })
    }
}

impl Kernel {
    /// Control flow, convergence, atomics, fences, cache control and accesses to memory that threads
    /// share, in order. Arithmetic, registers and spellings that differ only by architecture are left out.
    pub fn skeleton(&self) -> Outline {
        self.outline(is_structural, skeleton_text)
    }

    /// The [skeleton](Self::skeleton), plus the ids and counts of barriers, the addresses of mbarriers, arrivals
    /// at the cluster's barrier, and `setmaxnreg`.
    pub fn skeleton_with_barriers(&self) -> Outline {
        self.outline(
            |instruction| is_structural(instruction) || instruction.class == Class::Signal,
            barrier_text,
        )
    }

    /// The [skeleton](Self::skeleton_with_barriers) less its labels, branches and plain accesses.
    pub fn synchronisation(&self) -> Vec<String> {
        let opcode =
            |instruction| barrier_text(instruction, "").replace("@P ", "").trim_end().to_owned();
        self.instructions.iter().filter(|it| synchronises(it)).map(opcode).collect()
    }

    /// The kernel as the snapshots of 0.1.0 saw it, with no proxy fence and no `griddepcontrol`.
    pub fn without_async_ordering(&self) -> Self {
        let mut kernel = self.clone();
        for instruction in kernel.instructions.iter_mut().filter(|it| orders_async_work(it)) {
            (instruction.class, instruction.text) = (Class::Idle, "NOP".into());
        }
        kernel
    }

    /// Every instruction but the padding, with the labels numbered in order.
    pub fn full_listing(&self) -> Outline {
        self.outline(|_| true, full_text)
    }

    fn outline(
        &self,
        keep: fn(&Instruction) -> bool,
        write: fn(&Instruction, &str) -> String,
    ) -> Outline {
        let kept: Vec<usize> = self.instructions.iter().positions(keep).collect();
        // Labels with only dropped instructions between them become one.
        let line_of = |index: usize| kept.partition_point(|&at| at < index);
        let targets = self.instructions.iter().flat_map(|instruction| &instruction.targets);
        let mut labels: BTreeMap<_, _> = targets.map(|&to| (line_of(to as usize), None)).collect();
        for (index, instruction) in self.instructions.iter().enumerate() {
            if let Some(symbol) = instruction.starts_function() {
                labels.insert(line_of(index), Some(stable_name(symbol)));
            }
        }
        let mut numbers = 1..;
        let mut number = || format!("L{}", numbers.next().unwrap_or_default());
        let labels: BTreeMap<_, _> = labels
            .into_iter()
            .map(|(line, name)| (line, name.unwrap_or_else(&mut number)))
            .collect();

        let mut lines = Vec::new();
        for (line, &index) in kept.iter().enumerate() {
            lines.extend(
                labels.get(&line).map(|name| Line { text: format!("{name}:"), instruction: None }),
            );
            let instruction = &self.instructions[index];
            let target = match instruction.named_target() {
                Some(symbol)
                    if instruction.targets.is_empty() && instruction.class == Class::Call =>
                {
                    stable_name(symbol)
                }
                _ => {
                    instruction.targets.iter().map(|&to| &labels[&line_of(to as usize)]).join(", ")
                }
            };
            let text = write(instruction, &target).trim_end().to_owned();
            lines.push(Line { text, instruction: Some(index) });
        }
        Outline { lines }
    }
}

/// Whether it is `fence.proxy.async`, `griddepcontrol.wait` or `griddepcontrol.launch_dependents`.
fn orders_async_work(instruction: &Instruction) -> bool {
    matches!(isa::mnemonic(&instruction.text), "FENCE" | "ACQBULK" | "PREEXIT")
}

fn is_structural(instruction: &Instruction) -> bool {
    match instruction.class {
        _ if orders_async_work(instruction) => true,
        Class::Compute | Class::Idle => false,
        Class::External | Class::Signal => instruction.text.contains('['),
        _ => !matches!(isa::mnemonic(&instruction.text), "LDL" | "STL"),
    }
}

fn synchronises(instruction: &Instruction) -> bool {
    use Class::*;
    match instruction.class {
        _ if orders_async_work(instruction) => true,
        // Before Volta, `.CV` and `.WT` mark the accesses that other threads see.
        Load | Store => [".STRONG", ".CV", ".WT"].iter().any(|it| instruction.text.contains(it)),
        Open | Break | Yield | Barrier | Signal | WarpSync | Collective | Atomic | Fence => true,
        CacheControl => true,
        Branch | Table | Call | Return | Exit | Trap | Join | Leave => false,
        Compute | External | Idle | Unknown => false,
    }
}

fn skeleton_text(instruction: &Instruction, target: &str) -> String {
    let (_, opcode, _) = isa::split(&instruction.text);
    // Turing writes a weak access as `.SYS`. A scope means something only after `.STRONG`.
    let is_weak = instruction.class.accesses_memory()
        && !opcode.contains(".STRONG")
        && instruction.class != Class::Atomic;
    let telling = opcode.split('.').filter(|&part| match part {
        "E" | "U" | "32" | "DEFER_BLOCKING" | "NOINC" | "NODEC" | "REL" | "ABS"
        | "RECONVERGENT" | "RELIABLE" => false,
        "SYS" => !is_weak,
        "ALL" => instruction.class != Class::WarpSync,
        _ => true,
    });
    let mut parts = telling.map(|part| match part {
        "REDG" => "RED",
        "VOTEU" => "VOTE",
        _ => part,
    });
    let guard =
        if instruction.is_conditional() && !opcode.starts_with("BRA.DIV") { "@P " } else { "" };
    format!("{guard}{} {target}", parts.join("."))
}

fn barrier_text(instruction: &Instruction, target: &str) -> String {
    let (_, opcode, operands) = isa::split(&instruction.text);
    let number = |operand: &str| {
        let parsed =
            operand.strip_prefix("0x").and_then(|digits| u32::from_str_radix(digits, 16).ok());
        parsed.map_or_else(|| operand.to_owned(), |number| number.to_string())
    };
    let operands = operands.split(',').map(str::trim);
    let mut numbers = operands.clone().filter(|it| !it.is_empty() && !it.contains('P')).map(number);
    let detail = match (isa::mnemonic(opcode), numbers.next(), numbers.next()) {
        ("BAR", Some(id), Some(count)) => format!("barrier {id}, {count} threads"),
        ("BAR", Some(id), None) if id != "0" => format!("barrier {id}"),
        ("USETMAXREG", Some(count), _) => format!("{count} registers"),
        ("SYNCS", ..) => operands.filter(|it| it.starts_with('[')).collect(),
        _ => String::new(),
    };
    skeleton_text(instruction, target) + &detail
}

fn full_text(instruction: &Instruction, target: &str) -> String {
    let text = instruction.text.replace(".reuse", "");
    // A return address, or the function that one is relative to, is an address by another name.
    let text =
        match text.find("`(").or_else(|| text.find("32@lo((")).or_else(|| text.find("32@hi((")) {
            Some(at) if target.is_empty() => return format!("{}<code>", &text[..at]),
            Some(at) => &text[..at],
            None if instruction.class.has_target() && !target.is_empty() => {
                text.rsplit_once(' ').map_or(&*text, |(before, _)| before)
            }
            None => &text,
        };
    format!("{} {target}", text.trim_end())
}

#[cfg(test)]
mod tests {
    use crate::testing::kernel;

    #[test]
    fn architectures_that_agree_give_one_skeleton() {
        let turing = kernel(
            75,
            "BMOV.32.CLEAR RZ, B0; BSSY B0, ->b; a: MOV R4, RZ; ATOMG.E.CAS.STRONG.GPU PT, R2, [R2], R4, R5; @P0 BRA ->a;
             BSYNC B0; b: MEMBAR.SC.GPU; ERRBAR; LDG.E.SYS R0, [UR4]; RED.E.ADD.STRONG.GPU [UR4], R0; EXIT",
        );
        let hopper = kernel(
            90,
            "BSSY B1, ->y; x: ATOMG.E.CAS.STRONG.GPU PT, R0, [R6], R4, R5; @!P2 BRA ->x; BSYNC B1; y: @!PT LDS RZ, [RZ];
             MEMBAR.SC.GPU; STL [R1], R0; LDG.E R0, desc[UR4][R2.64]; REDG.E.ADD.STRONG.GPU desc[UR4][R2.64], R0; EXIT",
        );
        let expected = "    BSSY L2\nL1:\n    ATOMG.CAS.STRONG.GPU\n    @P BRA L1\n    BSYNC\nL2:\n    MEMBAR.SC.GPU\n    LDG\n    RED.ADD.STRONG.GPU\n    EXIT\n";
        assert_eq!(turing.skeleton().to_string(), expected);
        assert_eq!(hopper.skeleton().to_string(), expected);
    }

    #[test]
    fn barriers_show_their_ids_and_counts_but_not_in_the_plain_skeleton() {
        let kernel = kernel(
            90,
            "USETMAXREG.TRY_ALLOC.CTAPOOL UP0, 0xe8; BAR.SYNC.DEFER_BLOCKING 0x0; BAR.ARV 0x2, 0x100; BAR.RED.OR 0x1, !P0;
             SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4+0x8], R2; EXIT",
        );
        let shown = kernel.skeleton_with_barriers();
        assert_eq!(
            shown.lines().iter().map(|line| &*line.text).collect::<Vec<_>>(),
            [
                "USETMAXREG.TRY_ALLOC.CTAPOOL 232 registers",
                "BAR.SYNC",
                "BAR.ARV barrier 2, 256 threads",
                "BAR.RED.OR barrier 1",
                "SYNCS.PHASECHK.TRANS64.TRYWAIT [UR4+0x8]",
                "EXIT"
            ]
        );
        assert_eq!(
            kernel.skeleton().to_string(),
            "    BAR.SYNC\n    BAR.ARV\n    BAR.RED.OR\n    SYNCS.PHASECHK.TRANS64.TRYWAIT\n    EXIT\n"
        );
    }

    #[test]
    fn proxy_fences_and_griddepcontrol_are_shown_and_counted() {
        let kernel = kernel(90, "ACQBULK; @P0 FENCE.VIEW.ASYNC.S; PREEXIT; EXIT");
        assert_eq!(
            kernel.skeleton().to_string(),
            "    ACQBULK\n    @P FENCE.VIEW.ASYNC.S\n    PREEXIT\n    EXIT\n"
        );
        assert_eq!(kernel.synchronisation(), ["ACQBULK", "FENCE.VIEW.ASYNC.S", "PREEXIT"]);
        assert_eq!(kernel.without_async_ordering().skeleton().to_string(), "    EXIT\n");
    }

    #[test]
    fn the_full_listing_keeps_operands_and_renames_labels() {
        let kernel = kernel(90, "x: IADD3 R0, R0.reuse, 0x1, RZ; @P0 BRA P1, ->x; EXIT");
        assert_eq!(
            kernel.full_listing().to_string(),
            "L1:\n    IADD3 R0, R0, 0x1, RZ\n    @P0 BRA P1, L1\n    EXIT\n"
        );
    }
}
