//! The parser of expressions.

use tiltflow_sampler::logic::{Expression, Fault, Is, MAX_DEPTH, parse};

use super::*;

/// Three variables a, b and c, each with the levels 0, 1 and 2.
fn read(text: &str) -> Result<Expression<Is>, Fault> {
    parse(text)?.resolve(&|(name, value)| {
        Ok(("abc".find(name.as_str()).ok_or("unknown")?, value.parse().map_err(|_| "unknown")?))
    })
}

/// A random expression: its text, how tightly it binds, and its truth in each of the 27 cases as a bit.
fn random(stream: &mut Stream, depth: usize) -> (String, usize, u32) {
    let kind = if depth == 0 { 3 } else { stream.choose(&[1.0; 4]) };
    let mut part = || {
        let (text, binding, truth) = random(stream, depth - 1);
        (if binding < kind { format!("({text})") } else { text }, truth)
    };
    let (text, truth) = match kind {
        0 => Some((part(), part())).map(|(a, b)| (format!("{} OR {}", a.0, b.0), a.1 | b.1)).unwrap(),
        1 => Some((part(), part())).map(|(a, b)| (format!("{}  and {}", a.0, b.0), a.1 & b.1)).unwrap(),
        2 => Some(part()).map(|a| (format!("not {}", a.0), !a.1)).unwrap(),
        _ => {
            let [variable, level, style] = [3, 3, 4].map(|count| stream.choose(&vec![1.0; count]));
            let (name, truth) = (
                &"abc"[variable..=variable],
                (0..27)
                    .filter(|case| case / 3usize.pow(variable as u32) % 3 == level)
                    .map(|case| 1u32 << case)
                    .sum::<u32>(),
            );
            let texts = [
                format!("{name}={level}"),
                format!("\"{name}\" = '{level}'"),
                format!("{name}=={level}"),
                format!("{name} != {level}"),
            ];
            (texts[style].clone(), if style == 3 { !truth } else { truth })
        }
    };
    (text, kind, truth & ((1 << 27) - 1))
}

#[test]
fn random_expressions_keep_their_truth_tables() {
    for mut stream in streams(500) {
        let (text, _, truth) = random(&mut stream, 4);
        let expression = read(&text).unwrap();
        for case in 0..27u32 {
            assert_eq!(
                expression.holds(&|variable| Some(case / 3u32.pow(variable as u32) % 3)),
                Some(truth >> case & 1 == 1),
                "{text}"
            );
        }
        assert_eq!(expression.solutions(&[3; 3], 1).is_ok(), truth != 0, "{text}");
        // Cut anywhere, it parses or fails with a place that can be shown.
        let cut = format!("{}é", &text[..(stream.uniform() * text.len() as f32) as usize]);
        assert!(read(&cut).err().is_none_or(|fault| fault.render(&cut).contains('^')));
    }
}

#[test]
fn a_fault_points_at_its_place() {
    for (text, at, cause) in [
        ("a=1 and", "", "expected COLUMN=VALUE"),
        ("a=1 b=2", "b=2", "expected `and`"),
        ("(a=1 or b=2", "", "`)`"),
        ("a=1 or b 2", "2", "expected `=`"),
        ("a='1", "", "never closes"),
        ("a=1 or z=2", "z=2", "unknown"),
        ("c=0 and (a=1 and not a=1)", "(a=1 and not a=1)", "contradiction"),
    ] {
        let fault = read(text).and_then(|expression| expression.solutions(&[3; 3], 1)).unwrap_err();
        assert!(&text[fault.span.start..] == at && fault.cause.contains(cause), "{text}: {fault:?}");
    }
}

#[test]
fn keywords_and_quotes_may_stand_in_names_and_values() {
    let expression = parse("not=or and notes='it''s (so)' or band=O'Neil").unwrap();
    let terms: Vec<String> = expression.terms().iter().map(|(name, value)| format!("{name}:{value}")).collect();
    assert_eq!(terms, ["not:or", "notes:it's (so)", "band:O'Neil"]);
}

#[test]
fn nesting_has_a_limit_and_length_alone_does_not_nest() {
    let nested = |depth: usize| format!("{}a=1{}", "(".repeat(depth), ")".repeat(depth));
    assert!(read(&nested(MAX_DEPTH)).is_ok() && read(&["a=1"; 5000].join(" or ")).is_ok());
    for text in [nested(MAX_DEPTH + 1), nested(20_000), "not ".repeat(10_000)] {
        assert!(read(&text).unwrap_err().cause.contains("limit of 64"));
    }
}
