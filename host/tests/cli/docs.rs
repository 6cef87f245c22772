//! Runs what the manual shows, page by page, in a folder that has the fixtures in every form.
//!
//! | Block | Is |
//! |---|---|
//! | `rs` | a whole kernel file, which must be clean; a first line `// NAME.rs` saves it for the commands below |
//! | `rs faulty` | the same, which must not be |
//! | `console` | `$ commands` and their output, in which `...` stands for any lines and `[..]` for any text |
//! | `json` | a file of launches, if it says so, which is saved as `launch.json` |
//! | `sh` | commands whose output is not shown; those that run `warplock` are run |
//!
//! Rust in `rust` blocks is left to rustdoc, and the chores to `xtask`'s own test.

use std::path::{Path, PathBuf};

use fs_err as fs;
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use crate::files::{Files, fixture};

/// Both ways of scheduling a warp, of which an example may build for one alone.
const STRICTLY: &str = "-t compute_52:sm_90 -t sm_90 --deny warnings --deny unknown -- -Dwarnings";

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    pages
        .filter(|page| page.extension().is_some_and(|kind| kind == "md"))
        .chain(["README.md", "CONTRIBUTING.md"].map(|page| root.join(page)))
        .collect()
}

/// The language and the text of each fenced block.
fn blocks(page: &str) -> Vec<(String, String)> {
    let events: Vec<_> = Parser::new(page).collect();
    let blocks = events.windows(2).filter_map(|pair| match pair {
        [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))), Event::Text(text)] => {
            Some((language.to_string(), text.to_string()))
        }
        _ => None,
    });
    blocks.collect()
}

/// What a command prints, unless it got as far as needing a GPU that this machine lacks.
fn run(files: &Files, command: &str) -> Option<String> {
    let programs = Path::new(env!("CARGO_BIN_EXE_warplock")).parent().unwrap();
    let script = format!("PATH=\"$0:$PATH\"; {{ {command}\n}} 2>&1");
    let output = std::process::Command::new("sh")
        .args(["-c", &script])
        .arg(programs)
        .current_dir(files.path(""))
        .output();
    let output = output.unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    if text.contains(&warplock_gpu::Error::NoDriver.to_string()) {
        return None;
    }
    assert!(matches!(output.status.code(), Some(0 | 1)), "{command}\n{text}");
    Some(text)
}

fn follow(page: &Path, is_wanted: impl Fn(&str) -> bool) {
    crate::fetch_tools();
    let files = Files::new().with_binaries();
    fs::copy(fixture("locks.cu"), files.path("locks.cu")).unwrap();
    crate::why::unpack("in_a_callee", &files.path("hung.nvcudmp"));
    crate::record::copy_recording("race", &files.path("run"));
    fs::copy(fixture("launched.cu"), files.path("launched.cu")).unwrap();
    for source in ["hung.cu", "sync.cuh"] {
        fs::copy(crate::why::kernels().join(source), files.path(source)).unwrap();
    }
    for (language, text) in blocks(&fs::read_to_string(page).unwrap()) {
        match language.as_str() {
            "rs" | "rs faulty" => {
                let name = text
                    .lines()
                    .next()
                    .and_then(|line| line.strip_prefix("// "))
                    .filter(|name| name.ends_with(".rs"));
                let name = name.unwrap_or("example.rs");
                files.write(name, &text);
                let mut check = crate::warplock();
                check.current_dir(files.path("")).args(["check", name]).args(STRICTLY.split(' '));
                let output = check.output().unwrap();
                assert_eq!(output.status.success(), language == "rs", "{text}{output:?}");
            }
            "json" if text.contains("\"warplock launches") => _ = files.write("launch.json", &text),
            "sh" => {
                let text = text.replace("\\\n", "");
                let commands =
                    text.lines().filter(|line| line.starts_with("warplock ") && is_wanted(line));
                commands.for_each(|command| _ = run(&files, command));
            }
            "console" => {
                for step in format!("\n{text}").split("\n$ ").skip(1) {
                    let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
                    if let Some(printed) = (!command.starts_with("cargo ") && is_wanted(command))
                        .then(|| run(&files, command))
                        .flatten()
                    {
                        snapbox::assert_data_eq!(printed.trim_end(), shown.trim_end());
                    }
                }
            }
            _ => {}
        }
    }
}

fn follow_all(is_wanted: impl Fn(&str) -> bool + Sync) {
    std::thread::scope(|scope| {
        for page in pages() {
            let thread = std::thread::Builder::new().name(page.display().to_string());
            let is_wanted = &is_wanted;
            thread.spawn_scoped(scope, move || follow(&page, is_wanted)).unwrap();
        }
    });
}

/// Output from a GPU differs between GPUs, and takes minutes to make. The GPU tests cover those commands.
fn is_checkable(command: &str) -> bool {
    let launches =
        ["warplock run", "warplock bench", "--jit"].iter().any(|word| command.contains(word));
    // What the manual records is the reader's own program.
    !command.contains("warplock record") && (!launches || warplock_gpu::Gpu::open().is_err())
}

#[test]
fn the_commands_print_what_the_manual_shows() {
    follow_all(|command| {
        is_checkable(command)
            && ![".cu ", "launch.json"].iter().any(|it| command.contains(it))
            && !command.ends_with(".cu")
    });
}

#[test]
#[ignore = "needs g++, and fetches nvcc"]
fn the_commands_that_need_nvcc_do_too() {
    follow_all(is_checkable);
}

#[test]
fn every_link_leads_to_a_file() {
    for page in pages() {
        for event in Parser::new(&fs::read_to_string(&page).unwrap()) {
            if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event {
                let file = dest_url.split('#').next().unwrap();
                assert!(
                    file.contains("://") || page.parent().unwrap().join(file).exists(),
                    "{}: {dest_url}",
                    page.display()
                );
            }
        }
    }
}
