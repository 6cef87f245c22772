//! Every built-in kernel is as it was reviewed.

use std::panic::catch_unwind;

use sass_snapshots::{Snapshot, Store};

#[test]
fn every_kernel_matches_its_snapshot() -> anyhow::Result<()> {
    let sources = sass_snapshots::kernels()?;
    let mut snapshots = Vec::new();
    for (source, review) in sources.iter().zip(sass_snapshots::review(&sources)?) {
        snapshots.extend(sass_snapshots::take(source, &review)?);
    }

    let store = Store::of_repository();
    for change in store.changes(&snapshots, |_| true)? {
        change.ensure_comparable()?;
        assert!(
            change.current.is_some(),
            "no kernel makes `{}`; run `cargo xtask sass --accept`",
            change.name
        );
    }

    // Every change is left for `cargo insta review`, and not only the first.
    let has_changed = |Snapshot { name, text }: &&Snapshot| {
        let compare = || {
            insta::with_settings!({ snapshot_path => store.folder(), prepend_module_to_snapshot => false, omit_expression => true }, {
                insta::assert_snapshot!(name.as_str(), text);
            });
        };
        catch_unwind(compare).is_err()
    };
    let changed: Vec<_> =
        snapshots.iter().filter(has_changed).map(|snapshot| &snapshot.name).collect();
    assert!(changed.is_empty(), "{changed:?} changed; read the diffs with `cargo xtask sass`");
    Ok(())
}
