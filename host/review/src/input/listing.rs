//! Takes a listing out of what a terminal, a web page, a log or a reply put around it.

use itertools::Itertools;

/// The lines of `text` without colours, margins, and the table that `nvdisasm -plr` draws on the right.
pub(crate) fn bare_listing(text: &str) -> String {
    let plain = anstream::adapter::strip_str(text).to_string().replace('\u{a0}', " ");
    plain.lines().map(|line| without_table(without_margin(line))).join("\n")
}

fn without_table(line: &str) -> &str {
    line.split("// |").flat_map(|it| it.split("// +")).next().unwrap_or(line)
}

/// The line after its marks of quotation, its date and its time.
fn without_margin(mut line: &str) -> &str {
    loop {
        line = line.trim_start_matches(['>', ' ', '\t']);
        let word = line.split([' ', '\t']).next().unwrap_or(line);
        let is_time = word.trim_start_matches('[').starts_with(|c: char| c.is_ascii_digit())
            && word.contains([':', '-'])
            && word.chars().all(|c| c.is_ascii_digit() || "[]TZ:.,+-".contains(c));
        if !is_time {
            return line;
        }
        line = &line[word.len()..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_margin_goes_and_the_code_stays() {
        for margin in
            ["> ", ">> ", "2026-01-02T03:04:05.6789Z ", "[2026-01-02 03:04:05] > ", "[12:00:01]\t"]
        {
            let text =
                format!("{margin}.L_x_0:\n{margin}  /*0000*/ BRA 0x0 ; // +--+\n{margin}.....");
            assert_eq!(bare_listing(&text), ".L_x_0:\n/*0000*/ BRA 0x0 ; \n.....", "{margin}");
        }
    }
}
