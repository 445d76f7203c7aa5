//! Check files and inputs over few letters, so that about as many match as do not.

use fastrand::Rng;

use crate::judge::Case;

fn pick<'a>(chance: &mut Rng, words: &'a str) -> &'a str {
    chance.choice(words.split(' ').collect::<Vec<_>>()).unwrap()
}

fn some(
    chance: &mut Rng,
    counts: std::ops::Range<usize>,
    mut make: impl FnMut(&mut Rng) -> String,
) -> Vec<String> {
    (0..chance.usize(counts)).map(|_| make(chance)).collect()
}

fn letters(chance: &mut Rng, counts: std::ops::Range<usize>, alphabet: &str) -> String {
    some(chance, counts, |chance| chance.choice(alphabet.chars().collect::<Vec<_>>()).unwrap().into())
        .concat()
}

fn regex(chance: &mut Rng, depth: u32) -> String {
    let piece = |chance: &mut Rng| {
        let atom = match chance.u8(..20) {
            0..4 if depth < 2 => format!("({})", regex(chance, depth + 1)),
            4 => return pick(chance, "^ $ [[:<:]] [[:>:]] ()").into(),
            5..9 => pick(
                chance,
                r". [ab] [^a] [a-c] [[:space:]] [[:alpha:]1] []a] [^-b] \. \a [[.space.]-1] [[=a=]]",
            )
            .into(),
            _ => pick(chance, "a a b b c ab 1").into(),
        };
        atom + pick(chance, "       * * + + ? ? {2} {0,2} {1,3} {2,} {0}")
    };
    let branches = if chance.u8(..4) == 0 { 2..4 } else { 1..2 };
    some(chance, branches, |chance| some(chance, 1..4, piece).concat()).join("|")
}

/// The dump shows where each match and each capture lies.
pub fn regexes(chance: &mut Rng) -> Case {
    let mut defined = Vec::new();
    let part = |chance: &mut Rng| match chance.u8(..8) {
        0 => pick(chance, "a b c").into(),
        1 | 2 if !defined.is_empty() => format!("[[{}]]", defined[chance.usize(..defined.len())]),
        1..6 => {
            defined.push(format!("V{}", defined.len()));
            format!("[[{}:{}]]", defined[defined.len() - 1], regex(chance, 0))
        }
        _ => format!("{{{{{}()}}}}", regex(chance, 0)),
    };
    let checks = format!("CHECK: {}\n", some(chance, 1..5, part).concat());
    let options = ["-v", "-dump-input=always", pick(chance, "-v -v -v -v -ignore-case -match-full-lines")];
    Case::new(checks, letters(chance, 1..24, "aaaabbbcc1A. \n"), &options)
}

/// Anchors that are copied and choices that can be skipped, in regexes of about the size at which LLVM
/// changes its engine.
pub fn empty_matches(chance: &mut Rng) -> Case {
    fn choice(chance: &mut Rng, depth: u32) -> String {
        let piece = |chance: &mut Rng| match chance.u8(..8) {
            0 if depth == 0 => {
                format!("({}){}", choice(chance, 1), pick(chance, "   * + ? {2} {0,} {1,3} {2,} {0}"))
            }
            0..3 => pick(chance, "^ $ [[:<:]] [[:>:]] (^){2} ${2} () (^|$){3}").into(),
            _ => {
                pick(chance, "a a b b ab . [[:space:]]").to_owned() + pick(chance, "    * * * ? + {1,2} {0,}")
            }
        };
        some(chance, 1..3, |chance| some(chance, 1..3, piece).concat()).join("|")
    }
    let padding = format!("{{{{(z{{{}}})*}}}}", chance.u8(1..40));
    let parts = ["[[A]]", "[[A]]", "a", "b", &padding, &padding, &format!("[[B:{}]]", choice(chance, 0))];
    let rest = some(chance, 0..4, |chance| parts[chance.usize(..parts.len())].into()).concat();
    let checks = format!("CHECK: [[A:{}]]{rest}\n", choice(chance, 0));
    Case::new(checks, letters(chance, 1..12, "aabb \n"), &["-v", "-dump-input=always"])
}

fn options(chance: &mut Rng, most: usize) -> Vec<String> {
    const OPTIONS: &str = "-v -vv -vv -dump-input=always -dump-input=never -dump-input-filter=annotation -dump-input-filter=annotation-full \
        -dump-input-filter=error -dump-input-filter=all -dump-input-context=0 -dump-input-context=1 -color -ignore-case -match-full-lines \
        -strict-whitespace -enable-var-scope -enable-var-scope -allow-deprecated-dag-overlap -implicit-check-not=d -implicit-check-not={{^c}} \
        -implicit-check-not=[[@LINE]] -DX=a -DY=b.\\ -D$G=\"b -D#N=1 -D#%x,H=10 -check-prefixes=CHECK,CHECK-B -allow-unused-prefixes -comment-prefixes=NO";
    some(chance, 0..most, |chance| pick(chance, OPTIONS).into())
}

/// Directives that follow the input, more or less.
pub fn directives(chance: &mut Rng) -> Case {
    let word = |chance: &mut Rng| pick(chance, "a b c ab ba d A 1 2 a.b é").to_owned();
    let lines = some(chance, 1..14, |chance| {
        some(chance, 0..4, word).join(["  ", " ", " ", "\t"][chance.usize(..4)])
    });
    let mut checks = String::new();
    for (place, line) in lines.iter().enumerate() {
        let part = |chance: &mut Rng, word: &str| match chance.u8(..40) {
            0 => pick(chance, "[[X]] [[Y]] [[$G]] [[#N]] [[#N+1]] [[@LINE-1]] z").into(),
            1..4 => format!("[[{}:{word}]]", pick(chance, "X Y $G")),
            4..8 => pick(chance, "{{.*}} {{[a-z]+}} {{a|b|[^a]+}} [[X:.+]] {{$}} {{^}}").into(),
            8..20 if word.parse::<u8>().is_ok() => "[[#N:]]".into(),
            _ => word.to_owned(),
        };
        let pattern = line.split_whitespace().map(|word| part(chance, word)).collect::<Vec<_>>().join(" ");
        let suffix = match chance.u8(..20) {
            _ if line.is_empty() && place > 0 => "-EMPTY",
            ..3 => continue,
            _ if line.is_empty() => continue,
            3..9 if place > 0 => "-NEXT",
            _ => pick(
                chance,
                "      -DAG -DAG -DAG -DAG -DAG -LABEL -LABEL -SAME -COUNT-2 {LITERAL} -DAG{LITERAL} -B",
            ),
        };
        let pattern = if suffix == "-LABEL" { line } else { &pattern };
        checks += &format!("{}CHECK{suffix}: {pattern}\n", pick(chance, "     ;\t //  COM: RUN:x NO:"));
        if chance.u8(..6) == 0 {
            checks += &format!(
                "CHECK{}: {}\n",
                pick(chance, "-NOT -NOT -DAG -SAME"),
                pick(chance, "a d z z [[X]] {{b$}} [[Y:d]]")
            );
        }
    }
    let input = lines.join(["\n", "\n", "\n", "\n", "\n", "\r\n", "\n\n", "\r"][chance.usize(..8)])
        + pick(chance, "\n \n x");
    Case::new(checks, input, &options(chance, 5).iter().map(String::as_str).collect::<Vec<_>>())
}

fn expression(chance: &mut Rng, depth: u32) -> String {
    let operand = |chance: &mut Rng| match chance.u8(..10) {
        0 if depth < 2 => format!("({})", expression(chance, depth + 1)),
        1 | 2 if depth < 2 => format!(
            "{}({}, {})",
            pick(chance, "add sub mul div min max"),
            expression(chance, depth + 1),
            expression(chance, depth + 1)
        ),
        3..7 => pick(chance, "A A B $C @LINE").into(),
        _ => pick(chance, "0 1 1 2 -1 0xa 0b11 010 18446744073709551615 -9223372036854775808").into(),
    };
    some(chance, 1..3, operand).join(["+", "-", " + "][chance.usize(..3)])
}

pub fn numbers(chance: &mut Rng) -> Case {
    let formats = [(); 3].map(|()| pick(chance, "      %u, %d, %d, %x, %X, %#x, %.3u, %.2d, %#.4X, %.2,"));
    let define = |place: usize| format!("[[#{}{}:", formats[place], ["A", "B", "$C"][place]);
    let mut checks = format!("CHECK: {}]]\nCHECK: {}]]\nCHECK: {}]]\n", define(0), define(1), define(2));
    for _ in 0..chance.u8(1..5) {
        checks += &match chance.u8(..8) {
            0 | 1 => "CHECK-LABEL: 1\n".into(),
            2 => format!("CHECK: {}]]\n", define(chance.usize(..3))),
            3 => format!("CHECK: {} == {}]]\n", define(chance.usize(..3)), expression(chance, 0)),
            _ => format!(
                "CHECK{}: [[#{}{}]]\n",
                pick(chance, "   -NOT -DAG"),
                pick(chance, "  %d, %d, %x, %#.3X,"),
                expression(chance, 0)
            ),
        };
    }
    let number = |chance: &mut Rng| {
        pick(chance, "0 1 1 2 3 -1 -2 10 001 0x1 0x000A a F 36893488147419103232").to_owned()
    };
    Case::new(
        checks,
        some(chance, 5..40, number).join("\n"),
        &options(chance, 4).iter().map(String::as_str).collect::<Vec<_>>(),
    )
}

/// Another case, with a few bytes of its check file cut or put in.
pub fn damaged(chance: &mut Rng) -> Case {
    let mut case = [regexes, directives, numbers][chance.usize(..3)](chance);
    let checks = &mut case.files[0].1;
    for _ in 0..chance.u8(1..4) {
        let start = chance.usize(..=checks.len());
        let end = checks.len().min(start + [0, 0, 1, 1, 3, 1000][chance.usize(..6)]);
        let extra = pick(
            chance,
            "   [ ] [[ ]] { } {{ }} ( ) , : - _ \\ \\1 # @ $ % * + = == 0x 9 | ^ \t \r \n \0 é -NOT -COUNT- CHECK [: [. {1",
        );
        checks.splice(start..end, extra.bytes());
    }
    case
}
