//! Formulas against the trees that they were printed from.

use tiltflow_sampler::formula::{Formula, Leaf};

use super::*;

/// Its value and gradient at x and y.
fn evaluate(text: &str, at: [f64; 2]) -> (f64, [f64; 2]) {
    let formula = Formula::parse(text).unwrap_or_else(|fault| panic!("{}", fault.render(text)));
    let axes: Vec<usize> =
        formula.leaves.iter().map(|(leaf, _)| usize::from(*leaf != Leaf::Name("x".into()))).collect();
    let (value, slopes) = formula.evaluate(&axes.iter().map(|&axis| at[axis]).collect::<Vec<_>>());
    (value, [0, 1].map(|axis| axes.iter().zip(&slopes).filter(|(k, _)| **k == axis).map(|(_, slope)| slope).sum()))
}

fn grow(stream: &mut Stream, depth: usize, at: [f64; 2]) -> (String, f64) {
    let leaves = [("x".to_string(), at[0]), ("`y (mm)`".into(), at[1]), ("1.5e0".into(), 1.5), (".25".into(), 0.25)];
    if depth == 0 {
        return leaves[stream.choose(&[1.0; 4])].clone();
    }
    let ((p, a), (q, b)) = (grow(stream, depth - 1, at), grow(stream, depth - 1, at));
    let nodes = [
        (format!("({p} + {q})"), a + b),
        (format!("({p}-{q})"), a - b),
        (format!("(-{p} * {q})"), -a * b),
        (format!("({p} / (1 + {q}^2))"), a / (1.0 + b * b)),
        (format!("((1 + abs({p})) ** min({q}, 2, 3))"), (1.0 + a.abs()).powf(b.min(2.0))),
        (format!("LOG(exp(-{p}^2) + sqrt(max( {q} , 0.1)))"), ((-a * a).exp() + b.max(0.1).sqrt()).ln()),
    ];
    nodes[stream.choose(&[1.0; 6])].clone()
}

#[test]
fn values_and_gradients_are_those_of_the_tree() {
    for mut stream in streams(400) {
        let at = [stream.normal(), stream.normal()].map(f64::from);
        let (text, expected) = grow(&mut stream, 3, at);
        let (value, gradient) = evaluate(&text, at);
        assert!((value - expected).abs() < 1e-9 * (1.0 + expected.abs()), "{text}");
        for (slope, [dx, dy]) in gradient.into_iter().zip([[1e-7, 0.0], [0.0, 1e-7]]) {
            let rise = evaluate(&text, [at[0] + dx, at[1] + dy]).0 - evaluate(&text, [at[0] - dx, at[1] - dy]).0;
            assert!((rise / 2e-7 - slope).abs() < 1e-4 * (1.0 + slope.abs()), "{text}");
        }
    }
}

#[test]
fn operators_bind_as_in_mathematics() {
    for (text, expected) in [("-x^2", -9.0), ("2^3^2", 512.0), ("2^-1", 0.5), ("8/2/2 - 1 - 1", 0.0), ("1+x*2", 7.0)] {
        assert_eq!(evaluate(text, [3.0, 0.0]).0, expected, "{text}");
    }
    assert_eq!(evaluate(&vec!["x"; 20_000].join("+"), [1.0, 0.0]), (20_000.0, [20_000.0, 0.0]));
    assert!(evaluate("max(log(x), 0)", [-1.0, 0.0]).0.is_nan());
}

#[test]
fn faults_have_a_place_and_a_cause_and_no_text_panics() {
    for (text, place, cause) in [
        ("x +", 3, "expected a number"),
        ("body mass", 5, "quote a name"),
        ("1 + sin(x)", 4, "the functions are"),
        ("min(x)", 5, "another argument"),
        ("(x", 2, "`)`"),
        ("logp(a)", 6, "expected `=`"),
        (&"(".repeat(100), 65, "limit of 64"),
    ] {
        let fault = Formula::parse(text).unwrap_err();
        assert!(fault.span.start == place && fault.cause.contains(cause), "{text}: {fault:?}");
    }
    let pieces = ["x", "é", "1", "1e", ".", "(", ")", "-", "^", "*", ",", " ", "'", "min", "logp(", "a=b"];
    for mut stream in streams(5000) {
        let text: String = (0..6).map(|_| pieces[stream.choose(&[1.0; 16])]).collect();
        match Formula::parse(&text) {
            Ok(formula) => assert_eq!(formula.evaluate(&vec![1.0; formula.leaves.len()]).1.len(), formula.leaves.len()),
            Err(fault) => assert!(fault.render(&text).contains('^')),
        }
    }
}
