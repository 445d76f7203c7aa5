//! Any regex is read or refused without a panic; and its captures lie within the match that `find` gives.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (pattern, text) = input.split_at(input.iter().position(|&byte| byte == 0).unwrap_or(input.len()));
    let Ok(mut regex) = whobroke_ere::Regex::new(pattern, text.len() % 2 == 1) else { return };
    let (Ok(whole), Ok(groups)) = (regex.find(text), regex.captures(text)) else { return };
    assert_eq!(whole, groups.and_then(|groups| groups[0].clone()));
    for (group, whole) in groups.into_iter().flatten().flatten().zip(whole.iter().cycle()) {
        assert!(whole.start <= group.start && group.start <= group.end && group.end <= whole.end);
    }
});
