//! Mixed tables, their likelihoods and their reports.

use super::*;

#[test]
fn a_mixed_table_keeps_its_spikes_gaps_and_ties_and_loses_its_identifiers() {
    let (desk, mut row) = (Desk::new(), 0);
    desk.table("shop", "email,plan,spend,age,joined,active", 4000, "[train]\nsteps = 1200", |stream| {
        row += 1;
        let plan = if row == 1 { "=lone()" } else { ["free", "basic", "pro"][stream.choose(&[0.6, 0.3, 0.1])] };
        let spend = if plan == "free" { 0.0 } else { (3.0 + stream.normal()).exp() };
        let age = if plan == "pro" && stream.uniform() < 0.8 {
            String::new()
        } else {
            format!("{:.0}", 40.0 + 6.0 * stream.normal())
        };
        let (day, month) = (1 + (stream.uniform() * 28.0) as u32, 1 + (stream.uniform() * 12.0) as u32);
        format!(
            "secret{row}@example.org,{plan},{spend:.2},{age},{day}.{month}.2023,{}",
            if stream.uniform() < 0.3 { "yes" } else { "no" }
        )
    });
    assert!(desk.notes("train shop.toml").contains("identify rows: email"));
    for entry in fs::read_dir(desk.path("runs/shop")).unwrap() {
        assert!(!fs::read(entry.unwrap().path()).unwrap().windows(6).any(|bytes| bytes == b"secret"));
    }
    let csv = desk.run("sample runs/shop -n 8000");
    assert!(csv.starts_with("plan,spend,age,joined,active\n") && !csv.contains("\n="));
    let (plans, spend, age) = (texts(&csv, "plan"), numbers(&csv, "spend"), numbers(&csv, "age"));
    let among = |plan: &str, values: &[f64]| {
        plans.iter().zip(values).filter(|(other, _)| *other == plan).map(|(_, &value)| value).collect::<Vec<_>>()
    };
    assert_near(share(&spend, |&spend| spend == 0.0), 0.6, 0.03);
    assert!(share(&among("free", &spend), |&spend| spend == 0.0) > 0.98 && spend.iter().all(|&spend| spend >= 0.0));
    let source = String::from_utf8(desk.read("shop.csv")).unwrap();
    let pros: Vec<&str> = source.lines().filter(|line| line.contains(",pro,")).collect();
    assert_near(share(&among("pro", &age), |age| age.is_nan()), share(&pros, |line| line.contains(",,")), 0.08);
    assert!(
        share(&among("free", &age), |age| age.is_nan()) < 0.01
            && age.iter().all(|age| age.is_nan() || age.fract() == 0.0)
    );
    assert!(texts(&csv, "joined").iter().all(|day| day.len() == 10 && day.starts_with("202")));
    assert_near(share(&texts(&csv, "active"), |active| active == "yes"), 0.3, 0.03);

    desk.write("made.csv", csv);
    desk.run("sample runs/shop -n 8000 --out made.parquet");
    let report = desk.json("compare shop.csv made.csv");
    assert!(
        report["detection_auc"].as_f64().unwrap() < 0.58 && report["marginal_error"]["value"].as_f64().unwrap() < 0.025,
        "{report}"
    );
    assert_eq!(desk.json("compare shop.csv made.parquet"), report);
    desk.refuses("sample runs/shop --out made.npy", &["only numbers"]);

    desk.write(
        "new.csv",
        "plan,spend,age,joined,active\nfree,0,41,2023-05-05,no\nfree,25.5,41,2023-05-05,no\ngold,1e30,-7,1850-01-01,\n",
    );
    let (scores, notes) = desk.output("likelihood runs/shop --input new.csv --draws 32", 0);
    let found = numbers(&scores, "log_density");
    assert!(
        notes.contains("line 4") && found.iter().all(|value| value.is_finite()) && found[0] > found[1] + 4.0,
        "{found:?}"
    );
    // P(free) · P(41) · P(a day) · P(no).
    assert_near(found[0], (0.6 * 0.0656 / 336.0 * 0.7f64).ln() - 0.3, 0.8);
}

#[test]
fn penguin_samples_are_no_closer_to_the_training_rows_than_held_out_penguins_are() {
    let desk = Desk::new();
    let source = String::from_utf8(desk.read("datasets/penguins.csv")).unwrap();
    let part = |held: bool| {
        source
            .lines()
            .enumerate()
            .filter(|(k, _)| *k == 0 || (k % 3 == 0) == held)
            .map(|(_, line)| format!("{line}\n"))
            .collect::<String>()
    };
    desk.write("datasets/penguins.csv", part(false));
    desk.write("held.csv", part(true));
    desk.run("train configs/penguins.toml --set train.steps=3000");
    desk.run("sample runs/penguins -n 2000 --out made.csv");
    let closer = |file: &str| {
        desk.json(&format!("compare datasets/penguins.csv {file}"))["memorisation"]["closer"].as_f64().unwrap()
    };
    assert!(closer("made.csv") <= closer("held.csv") + 0.02 && closer("made.csv") > 0.3);
    assert!(desk.run("compare datasets/penguins.csv datasets/penguins.csv").contains("has memorised"));
}

#[test]
fn the_report_is_one_page_in_which_text_stays_text() {
    let desk = Desk::new();
    desk.table("real", "<script>a</script>,b", 50, "", |stream| {
        format!("<i>{},{}", stream.choose(&[1.0, 1.0]), stream.normal())
    });
    desk.run("compare real.csv real.csv --out report.html");
    let page = String::from_utf8(desk.read("report.html")).unwrap();
    assert!(page.matches("<svg").count() == 3 && page.contains("&lt;script&gt;"));
    assert!(["<script", "<i>", "src=", "href="].iter().all(|markup| !page.contains(markup)));
    desk.refuses("compare real.csv real.csv --out real.csv", &[".html"]);
    desk.refuses("compare real.csv datasets/penguins.csv", &["shares no column"]);
}

#[test]
fn a_mixture_file_has_its_closed_form_density_in_its_own_units() {
    let desk = Desk::new();
    for dim in [2, 20] {
        let (columns, mean) = ((0..dim).map(|k| format!("c{k}")).collect::<Vec<_>>(), vec![100.0; dim]);
        let part =
            |std: f64, kind: &str| serde_json::json!({"weight": 1, "mean": mean, "std": std, "given": {"kind": kind}});
        desk.write(
            "m.json",
            serde_json::json!({"columns": columns, "components": [part(5.0, "narrow"), part(20.0, "wide")]})
                .to_string(),
        );
        desk.write(
            "rows.csv",
            format!("kind,{}\nnarrow{cells}\nwide{cells}\n", columns.join(","), cells = ",110".repeat(dim)),
        );
        for (found, std) in
            numbers(&desk.run("likelihood m.json --input rows.csv"), "log_density").into_iter().zip([5.0, 20.0])
        {
            assert_near(found, dim as f64 * (-50.0 / (std * std) - (std * std::f64::consts::TAU.sqrt()).ln()), 0.01);
        }
    }
    desk.refuses("likelihood m.json --input datasets/penguins.csv", &["penguins.csv", "c0"]);
}

#[test]
fn a_trained_density_integrates_to_one() {
    let desk = Desk::new();
    desk.table("bent", "a,b", 3000, "[train]\nsteps = 500\n[model]\ndepth = 3", |stream| {
        let a = f64::from(stream.normal());
        format!("{},{}", 50.0 + 10.0 * a, 0.01 * (a * a / 2.0 + f64::from(stream.normal())))
    });
    desk.run("train bent.toml");
    let cells = (0..60)
        .flat_map(|i| (0..80).map(move |j| format!("{},{}\n", 5.0 + 1.5 * f64::from(i), -0.05 + 0.002 * f64::from(j))));
    desk.write("grid.csv", format!("a,b\n{}", cells.collect::<String>()));
    let scores = desk.run("likelihood runs/bent --input grid.csv");
    assert_near(numbers(&scores, "log_density").iter().map(|value| value.exp() * 1.5 * 0.002).sum(), 1.0, 0.02);
    assert!(numbers(&scores, "standard_error").iter().all(|&error| error == 0.0));
}

#[test]
fn calibration_passes_the_truth_and_catches_a_wrong_spread() {
    let desk = Desk::new();
    let simulate = |name: &str, spread: f32| {
        desk.table(name, "x,theta", 3000, "given = ['x']\n[train]\nsteps = 600", |stream| {
            let x = stream.normal();
            format!("{x},{}", x + spread * stream.normal())
        })
    };
    simulate("right", 0.5);
    simulate("wide", 1.0);
    let held_out = &desk.json("train right.toml")["calibration"][0];
    assert_eq!((&held_out["column"], &held_out["rows"]), (&"theta".into(), &300.into()));
    assert_near(held_out["within_50"].as_f64().unwrap(), 0.5, 0.09);
    assert_near(held_out["within_90"].as_f64().unwrap(), 0.9, 0.05);
    assert!(desk.run("calibrate runs/right --input wide.csv").contains("too narrow"));
}

#[test]
fn conditions_may_be_dates_booleans_and_missing() {
    let desk = Desk::new();
    desk.table("c", "day,open,level,y", 3000, "given = ['day', 'open', 'level']\n[train]\nsteps = 800", |stream| {
        let (day, open, level) = (
            1 + (stream.uniform() * 30.0) as u32,
            stream.uniform() < 0.5,
            Some(stream.normal()).filter(|_| stream.uniform() < 0.7),
        );
        let y = day as f32 / 10.0 + if open { 2.0 } else { 0.0 } + level.unwrap_or(5.0) + 0.2 * stream.normal();
        format!("2024-06-{day:02},{open},{},{y}", level.map_or("NA".into(), |level| level.to_string()))
    });
    desk.run("train c.toml");
    for (level, expected) in [("", 9.0), ("-1", 3.0)] {
        let csv =
            desk.run(&format!("sample runs/c -n 500 --given day=20.6.2024 --given open=YES --given level={level}"));
        assert!(csv.lines().nth(1).unwrap().starts_with(&format!("2024-06-20,true,{level},")));
        assert_near(mean(&numbers(&csv, "y")), expected, 0.2);
    }
}
