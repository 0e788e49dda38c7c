//! What the codec promises of any model's output.

use std::collections::{BTreeSet, HashSet};

use rand::{RngExt, seq::IndexedRandom};
use rand_distr::StandardNormal;
use tiltflow_data::{Codec, Kind};

use super::*;

const HEADER: &str = "wide,tiny,price,code,gain,zip,city,day,start,end,mode,one";

fn table(rows: usize) -> String {
    let mut rng = rng();
    let row = |k: usize| {
        let [a, b, c]: [f64; 3] = std::array::from_fn(|_| rng.sample(StandardNormal));
        let start = jiff::Timestamp::from_second(1_700_000_000 + rng.random_range(0..5_000_000)).unwrap();
        let end = start + jiff::SignedDuration::from_secs(rng.random_range(1..900));
        let gain = if rng.random_bool(0.9) {
            "0".into()
        } else if rng.random_bool(0.2) {
            String::new()
        } else {
            format!("{:.0}", 1000.0 * b.exp())
        };
        let (code, zip) = (10 * rng.random_range(0..60).min(58), ["00501", "10001"].choose(&mut rng).unwrap());
        let (city, day, mode) =
            (if k == 0 { 9999 } else { rng.random_range(0..600) }, start.strftime("%F"), c / 10.0 + 5.0 * a.signum());
        format!(
            "{},{:e},{:.2},{code},{gain},{zip},c{city},{day},{start},{end},{mode:.3},7\n",
            1e9 + a,
            1e-12 * b,
            (2.0 * c).exp() + 0.01
        )
    };
    format!("{HEADER}\n{}", (0..rows).map(row).collect::<String>())
}

fn decode(codec: &Codec, x: &[f32]) -> Vec<f64> {
    let mut row = vec![f64::NAN; codec.headings.len()];
    codec.decode(x, &mut row);
    row
}

#[test]
fn decoding_undoes_encoding() {
    for rows in [2, 3, 30, 3000] {
        let text = table(rows);
        let source = Source { kinds: [("city".into(), Kind::Category)].into(), ..Source::default() };
        let (data, columns) = (dataset(&text, source).unwrap(), columns("t.csv", &text, Source::default()).unwrap());
        let codec: Codec = serde_json::from_str(&serde_json::to_string(&data.codec).unwrap()).unwrap();
        assert_eq!(codec, data.codec);
        for row in 0..rows {
            for (column, found) in columns.iter().zip(decode(&codec, &data.draw(&[row], &mut rng()))) {
                let (name, expected) = (column.heading.name.as_str(), column.values[row]);
                let tolerance = if name == "wide" {
                    1e-5
                } else if name == "tiny" {
                    1e-17
                } else {
                    0.0
                };
                assert!(
                    (found - expected).abs() <= tolerance || (found.is_nan() && expected.is_nan()),
                    "{rows} rows, {name}: {found} for {expected}"
                );
            }
        }
    }
}

#[test]
fn any_output_decodes_to_a_row_like_the_source() {
    let text = table(3000);
    let source = Source { max: [("price".into(), 5000.0)].into(), ..Source::default() };
    let (codec, real, mut rng) =
        (dataset(&text, source).unwrap().codec, columns("t.csv", &text, Source::default()).unwrap(), rng());
    let dim = codec.reals() + codec.shares().iter().map(Vec::len).sum::<usize>();
    assert!(dim < 330, "600 cities take {dim} coordinates");
    let codes: HashSet<u64> = real[3].values.iter().map(|code| code.to_bits()).collect();
    let mut widest: f64 = 0.0;
    for _ in 0..5000 {
        let row = decode(&codec, &(0..dim).map(|_| 3.0 * rng.sample::<f32, _>(StandardNormal)).collect::<Vec<_>>());
        let texts: Vec<String> =
            codec.headings.iter().zip(&row).map(|(heading, &value)| heading.show(value).to_string()).collect();
        assert!(
            row[2] > 0.0 && row[2] <= 5000.0 && texts[2].split('.').nth(1).is_none_or(|decimals| decimals.len() <= 2),
            "{texts:?}"
        );
        assert!(
            codes.contains(&row[3].to_bits()) && (row[4].is_nan() || (row[4] >= 0.0 && row[4].fract() == 0.0)),
            "{texts:?}"
        );
        assert!(texts[7].parse::<jiff::civil::Date>().is_ok() && row[9] > row[8] && texts[11] == "7", "{texts:?}");
        widest = widest.max(row[0]);
    }
    assert!(real[0].values.iter().all(|&value| value < widest), "the tail stops at the training range");
}

#[test]
fn identifiers_are_left_out_and_amounts_are_not() {
    let mut rng = rng();
    let row = |k: u64| {
        let (serial, revenue): (u64, f64) = (rng.random_range(400_000_000..900_000_000), rng.sample(StandardNormal));
        format!(
            "{k},person{k}@example.org,{serial},{},{:.0},{}\n",
            rng.random_range(0..120),
            1e8 * revenue.exp(),
            k % 3
        )
    };
    let text = format!(",email,account,customer_id,revenue,group\n{}", (0..200).map(row).collect::<String>());
    let data = dataset(&text, Source::default()).unwrap();
    assert_eq!(data.identifiers, ["column_1", "email", "account", "customer_id"]);
    assert!(!serde_json::to_string(&data.codec).unwrap().contains("person"));
    let kept =
        dataset(&text, Source { kinds: [("account".into(), Kind::Integer)].into(), ..Source::default() }).unwrap();
    assert!(kept.codec.headings.iter().any(|heading| heading.name == "account"));
}

#[test]
fn the_split_keeps_groups_whole_and_every_level_in_training() {
    let row = |k: usize| {
        format!(
            "p{},{},{},{}\n",
            k / 5,
            if k < 5 { "rare" } else { "usual" },
            if k == 77 { "lone" } else { "many" },
            (k as f64).sin()
        )
    };
    let source = Source { given: vec!["arm".into()], group: Some("patient".into()), ..Source::default() };
    let data = dataset(&format!("patient,arm,site,y\n{}", (0..200).map(row).collect::<String>()), source).unwrap();
    assert!(data.codec.headings.iter().all(|heading| heading.name != "patient"));
    let mut rng = rng();
    for _ in 0..100 {
        let split = data.split(&mut rng);
        let [train, held] =
            [&split.train, &split.held].map(|rows| rows.iter().map(|row| row / 5).collect::<BTreeSet<_>>());
        assert!(train.is_disjoint(&held) && train.contains(&0) && train.contains(&15));
        assert_eq!((split.train.len(), split.held.len()), (180, 20));
    }
}

#[test]
fn settings_that_the_data_contradicts_are_refused() {
    let text = "a,b\n1.5,x\n2,y\n-1,x\n";
    assert_refused(
        dataset(text, Source { min: [("a".into(), 0.0)].into(), ..Source::default() }),
        &["row 3", "data.min"],
    );
    assert_refused(
        dataset(text, Source { kinds: [("a".into(), Kind::Integer)].into(), ..Source::default() }),
        &["line 2", "not an integer"],
    );
    assert_refused(
        dataset(text, Source { kinds: [("b".into(), Kind::Number)].into(), ..Source::default() }),
        &["line 2", "not a number"],
    );
    assert_refused(
        dataset(text, Source { given: vec!["a".into(), "b".into()], ..Source::default() }),
        &["nothing to generate"],
    );
}

#[test]
fn the_copies_of_a_row_stay_on_one_side_of_the_split() {
    let row =
        |k: usize| [1.0, 2.0, 3.0, 5.0].map(|rate: f64| (rate * (k % 150) as f64).sin().to_string()).join(",") + "\n";
    let split = dataset(&format!("a,b,c,d\n{}", (0..300).map(row).collect::<String>()), Source::default())
        .unwrap()
        .split(&mut rng());
    assert!(split.held.len() == 30 && split.held.iter().all(|row| split.held.contains(&((row + 150) % 300))));
}

#[test]
fn a_column_that_another_determines_always_agrees_with_it() {
    let row = |k: usize| format!("z{},b{},{}\n", k % 12, k % 12 / 4, (k as f64).sin());
    let codec = dataset(&format!("zone,borough,x\n{}", (0..300).map(row).collect::<String>()), Source::default())
        .unwrap()
        .codec;
    assert_eq!(codec.shares().iter().map(Vec::len).collect::<Vec<_>>(), [12]);
    let mut rng = rng();
    for _ in 0..100 {
        let row = decode(&codec, &(0..13).map(|_| rng.random()).collect::<Vec<f32>>());
        let [zone, borough] = [0, 1].map(|k| codec.headings[k].show(row[k]).to_string()[1..].parse::<usize>().unwrap());
        assert_eq!(zone / 4, borough);
        assert_eq!(codec.unknown(|column| if column == 1 { (row[1] + 1.0) % 3.0 } else { row[column] }), Some(1));
    }
}

#[test]
fn a_date_is_measured_in_days_and_a_time_in_seconds() {
    let mut rng = rng();
    for (format, length) in [("%F", 400.0), ("%F %T", 400.0 * 86_400.0)] {
        let mut moment = || {
            jiff::Timestamp::from_second(rng.random_range(0..400 * 86_400)).unwrap().strftime(format).to_string() + "\n"
        };
        let text = format!("at\n{}", (0..600).map(|_| moment()).collect::<String>());
        let (data, values) = (
            dataset(&text, Source::default()).unwrap(),
            columns("t.csv", &text, Source::default()).unwrap().remove(0).values,
        );
        // The curves make the values normal, so an untrained flow's density should be about uniform.
        let log_density = |row: usize| {
            let log_normal: f32 =
                data.draw(&[row], &mut super::rng()).iter().map(|z| -(z * z + std::f32::consts::TAU.ln()) / 2.0).sum();
            f64::from(log_normal) + data.codec.log_stretch(|_| values[row])
        };
        let found = (0..600).map(log_density).sum::<f64>() / 600.0;
        assert!((found + f64::ln(length)).abs() < 0.4, "{format}: {found}");
    }
}
