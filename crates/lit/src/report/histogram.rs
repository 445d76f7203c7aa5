//! `--time-tests`.

use super::Row;

const WIDTH: usize = 40;

pub fn print(rows: &[Row], slowest: usize, version: u32) {
    let timed =
        rows.iter().filter_map(|row| Some((row.outcome.elapsed.filter(|&it| it > 0.0)?, &row.test.name)));
    let mut times: Vec<(f64, &String)> = timed.collect();
    times.sort_by(|one, other| other.0.total_cmp(&one.0));
    let Some(&(longest, _)) = times.first() else { return };
    let (total, rule, power) = (times.len(), "-".repeat(WIDTH + 34), longest.log10().ceil() as i32);
    let mut steps = (0..).flat_map(|down| [5.0, 2.0, 2.5, 1.0].map(|step| step * 10_f64.powi(power - down)));
    let step = steps.find(|step| (longest / step).ceil() > 10.0).unwrap_or(longest);
    let mut counts = vec![0_usize; (longest / step).ceil() as usize];
    let bins = counts.len();
    for (seconds, _) in &times {
        counts[((bins as f64 * seconds / longest) as usize).min(bins - 1)] += 1;
    }
    let titles = match version {
        ..=22 => ["Slowest Tests:".to_owned(), "Tests Times:".to_owned()],
        _ => {
            [format!("Slowest Tests ({} of {total}):", slowest.min(total)), format!("Test Times ({total}):")]
        }
    };
    let mut out = format!("{}\n{rule}\n", titles[0]);
    out.extend(times.iter().take(slowest).map(|(seconds, name)| format!("{seconds:.2}s: {name}\n")));
    let decimals = (3 - power).max(0) as usize;
    let (width, digits) =
        (if decimals > 0 { 4 } else { power as usize }, (total as f64).log10().ceil() as usize);
    out += &format!("\n{}\n{rule}\n", titles[1]);
    out += &format!(
        "[{:^1$}] :: [{2:^WIDTH$}] :: [{3:^4$}]\n{rule}\n",
        "Range",
        width * 2 + 5,
        "Percentage",
        "Count",
        digits * 2 + 1
    );
    for (bin, count) in counts.iter().enumerate().rev() {
        let (from, to, bar) =
            (bin as f64 * step, (bin + 1) as f64 * step, super::stars(WIDTH * count / total));
        out += &format!(
            "[{from:width$.decimals$}s,{to:width$.decimals$}s) :: [{bar:WIDTH$}] :: [{count:digits$}/{total}]\n"
        );
    }
    super::print(&format!("{out}{rule}\n"));
}
