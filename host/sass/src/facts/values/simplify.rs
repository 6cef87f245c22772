//! Gives each computation one spelling, so that equal values are found equal.

use super::{Graph, Node, Op, Value};

impl Graph {
    pub(super) fn make(&mut self, op: Op, mut args: [Value; 3]) -> Value {
        if !op.is_exact() {
            return self.share(op, args);
        }
        let key = |value| (self.as_const(value).is_some(), value);
        if op.is_commutative() && key(args[0]) > key(args[1]) {
            args.swap(0, 1);
        }
        if let [Some(a), Some(b), Some(c)] = args.map(|arg| self.as_const(arg))
            && let Some(result) = op.apply([a, b, c])
        {
            return self.constant(result);
        }
        let simpler =
            if op == Op::Select { self.simplify_select(args) } else { self.simplify(op, args) };
        simpler.unwrap_or_else(|| self.share(op, args))
    }

    fn simplify_select(&mut self, [condition, then, otherwise]: [Value; 3]) -> Option<Value> {
        let arm = |value: Value, position: usize| match self[value] {
            Node { op: Op::Select, args, .. } if args[0] == condition => args[position],
            _ => value,
        };
        let (then, otherwise) = (arm(then, 1), arm(otherwise, 2));
        Some(match (self.as_const(condition), self.negated(condition)) {
            (Some(0), _) => otherwise,
            (Some(_), _) => then,
            _ if then == otherwise => then,
            (_, Some(inner)) => self.select(inner, otherwise, then),
            _ if (then, otherwise) == (Value::ONE, Value::ZERO) => condition,
            _ if (then, otherwise) == (Value::ZERO, Value::ONE) => self.not(condition),
            _ => self.share(Op::Select, [condition, then, otherwise]),
        })
    }

    fn simplify(&mut self, op: Op, [a, b, c]: [Value; 3]) -> Option<Value> {
        if c == Value::ZERO
            && let Some(number) = self.as_const(b)
            && let Some(simpler) = self.simplify_with_const(op, a, number)
        {
            return Some(simpler);
        }
        Some(match op {
            Op::And | Op::Or if a == b => a,
            Op::Xor | Op::Less { .. } if a == b => Value::ZERO,
            Op::Equal if a == b => Value::ONE,
            // Debug builds swap two registers with three of these.
            Op::Xor if self[b].op == Op::Xor && self[b].args[0] == a => self[b].args[1],
            Op::Xor if self[b].op == Op::Xor && self[b].args[1] == a => self[b].args[0],
            Op::And if self.negated(b) == Some(a) => Value::ZERO,
            Op::Or if self.negated(b) == Some(a) => Value::ONE,
            Op::FunnelRight if c == Value::ZERO => {
                self.binary(Op::ShiftRight { signed: false }, a, b)
            }
            Op::Permute if self.as_const(b) == Some(0x3210) => a,
            // One spelling for each test against a constant: `3 < x` is `!(x < 4)`.
            Op::Less { signed } => {
                let bound =
                    self.as_const(a).filter(|&bound| bound != u32::MAX >> u32::from(signed))?;
                let below = self.with_const(op, b, bound.wrapping_add(1));
                self.not(below)
            }
            // Constants move outwards, where an address shows them as its offset.
            Op::Add if self.as_const(b).is_none() => {
                let ((a, first), (b, second)) = (self.without_offset(a), self.without_offset(b));
                let sum = (first != 0 || second != 0)
                    .then(|| self.share(Op::Add, [a.min(b), a.max(b), Value::ZERO]))?;
                self.with_const(Op::Add, sum, first.wrapping_add(second))
            }
            _ => return None,
        })
    }

    fn simplify_with_const(&mut self, op: Op, a: Value, number: u32) -> Option<Value> {
        let Node { op: inner, args: [x, y, z], is_boolean, .. } = self[a];
        Some(match (op, number) {
            (Op::Add | Op::Or | Op::Xor | Op::ShiftRight { .. }, 0)
            | (Op::Mul, 1)
            | (Op::And, u32::MAX) => a,
            (Op::Mul | Op::And | Op::MulHigh { .. } | Op::Less { signed: false }, 0) => Value::ZERO,
            (Op::And, _) if is_boolean => {
                if number & 1 == 1 {
                    a
                } else {
                    Value::ZERO
                }
            }
            (Op::Equal, 0) if self.is_size(a, 4) => Value::ZERO,
            (Op::Equal, 1) if is_boolean => a,
            (Op::Equal, 0) if is_boolean => self.not(a),
            (Op::Or, 1) if is_boolean => Value::ONE,
            (Op::Less { signed: false }, 1) => self.binary(Op::Equal, a, Value::ZERO),
            (Op::ShiftLeft, _) => self.with_const(Op::Mul, a, 1_u32.unbounded_shl(number)),
            // Not through a chain of them, which would recurse without bound.
            (Op::Equal, 0) if inner == Op::Or => {
                let [x, y] =
                    [x, y].map(|side| self.share(Op::Equal, [side, Value::ZERO, Value::ZERO]));
                self.binary(Op::And, x, y)
            }
            (Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor, _) if inner == op => {
                let merged = op.apply([self.as_const(y)?, number, 0])?;
                self.with_const(op, x, merged)
            }
            // A flag that is set to constants and then tested becomes the condition that set it.
            _ if inner == Op::Select => {
                let [then, otherwise] =
                    [self.as_const(y)?, self.as_const(z)?].map(|arm| op.apply([arm, number, 0]));
                let (then, otherwise) = (self.constant(then?), self.constant(otherwise?));
                self.select(x, then, otherwise)
            }
            _ => return None,
        })
    }

    /// Whether `value` is a product of the launch's dimensions, which are never zero.
    fn is_size(&self, value: Value, depth: u32) -> bool {
        let Node { op, args: [a, b, _], .. } = self[value];
        matches!(op, Op::BlockSize(_) | Op::GridSize(_))
            || op == Op::Mul
                && depth > 0
                && self.is_size(a, depth - 1)
                && self.is_size(b, depth - 1)
    }

    /// `LOP3`: the function of `inputs` whose truth table is `table`. `ones` has every bit in use set.
    pub(super) fn lookup(&mut self, table: u32, inputs: &[Value], ones: Value) -> Value {
        let Some((&first, rest)) = inputs.split_first() else {
            return if table & 1 == 1 { ones } else { Value::ZERO };
        };
        let half = 1 << rest.len();
        let mask = (1 << half) - 1;
        let (if_clear, if_set) = (table & mask, table >> half & mask);
        if if_clear == if_set || first == Value::ZERO {
            return self.lookup(if_clear, rest, ones);
        }
        if first == ones {
            return self.lookup(if_set, rest, ones);
        }
        let (clear, set) = (self.lookup(if_clear, rest, ones), self.lookup(if_set, rest, ones));
        if if_clear ^ if_set == mask {
            return self.binary(Op::Xor, first, clear);
        }
        // Where one half implies the other, that half needs no mask.
        let set = if if_set & !if_clear == 0 { set } else { self.binary(Op::And, first, set) };
        let clear = if if_clear & !if_set == 0 {
            clear
        } else {
            let inverse = self.binary(Op::Xor, first, ones);
            self.binary(Op::And, inverse, clear)
        };
        self.binary(Op::Or, set, clear)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn evaluate(graph: &Graph, value: Value, threads: [u32; 3]) -> u32 {
        match graph[value].op {
            Op::Thread(axis) => threads[usize::from(axis)],
            Op::Const(number) => number,
            op => op.apply(graph[value].args.map(|arg| evaluate(graph, arg, threads))).unwrap(),
        }
    }

    fn graph_with_inputs() -> (Graph, [Value; 3]) {
        let mut graph = Graph::default();
        graph.reset();
        let inputs = [0, 1, 2].map(|axis| graph.leaf(Op::Thread(axis)));
        (graph, inputs)
    }

    #[test]
    fn every_truth_table_is_kept() {
        let (mut graph, inputs) = graph_with_inputs();
        let ones = graph.constant(u32::MAX);
        for table in 0..256 {
            let value = graph.lookup(table, &inputs, ones);
            assert_eq!(evaluate(&graph, value, [0xf0, 0xcc, 0xaa]) & 0xff, table);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]

        #[test]
        fn simplifying_keeps_the_result(
            steps in prop::collection::vec((0..10_usize, any::<[prop::sample::Index; 3]>()), 1..24),
            threads in [0..=3, 0..=3, 0..=u32::MAX],
        ) {
            let ops = [
                Op::Add, Op::Mul, Op::And, Op::Or, Op::Xor, Op::ShiftLeft, Op::Equal,
                Op::Less { signed: true }, Op::Less { signed: false }, Op::Select,
            ];
            let (mut graph, inputs) = graph_with_inputs();
            let mut made: Vec<_> = inputs.into_iter().zip(threads).collect();
            made.extend([0, 1, 2, 0xff, i32::MAX as u32, u32::MAX].map(|number| (graph.constant(number), number)));
            for (op, picks) in steps {
                let mut args = picks.map(|pick| *pick.get(&made));
                if ops[op] == Op::Select {
                    args[0] = (graph.binary(Op::Equal, args[0].0, Value::ZERO), (args[0].1 == 0).into());
                } else {
                    args[2] = (Value::ZERO, 0);
                }
                let value = graph.make(ops[op], args.map(|arg| arg.0));
                let expected = ops[op].apply(args.map(|arg| arg.1)).unwrap();
                prop_assert_eq!(evaluate(&graph, value, threads), expected);
                made.push((value, expected));
            }
        }
    }
}
