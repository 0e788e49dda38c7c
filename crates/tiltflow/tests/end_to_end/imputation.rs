//! `restore` on a table with empty cells.

use super::*;

/// `y` follows `x`, and so does `size`. `arm` shifts `z`, `zone` fixes `region`, and `end` is soon after `start`.
fn trained(settings: &str) -> Desk {
    let desk = Desk::new();
    desk.table(
        "t",
        "id,arm,x,y,z,size,zone,region,start,end",
        3000,
        &format!("{settings}\n[train]\nsteps = 1200"),
        |stream| {
            let (x, is_treated, zone, day) = (
                stream.normal(),
                stream.uniform() < 0.5,
                (stream.uniform() * 4.0) as usize,
                1 + (stream.uniform() * 24.0) as usize,
            );
            let (y, z) = (10.0 + 2.0 * x + 0.5 * stream.normal(), 4.0 * f32::from(is_treated) + stream.normal());
            let [y, size] = [format!("{y:.3}"), (if x > 0.0 { "big" } else { "small" }).into()]
                .map(|cell| if stream.uniform() < 0.2 { String::new() } else { cell });
            let (id, arm, end) = (
                stream.uniform().to_bits(),
                ["control", "treated"][usize::from(is_treated)],
                day + (stream.uniform() * 3.0) as usize,
            );
            format!(
                "r{id},{arm},{x:.3},{y},{z:.3},{size},z{zone},{},2024-03-{day:02},2024-03-{end:02}",
                ["east", "west"][zone / 2]
            )
        },
    );
    desk.run("train t.toml");
    desk
}

const GAPS: &str = "ID;z;x;y;size;zone;region;arm;start;end\n\
    =a;4,5;1,00005;;;z0;;;2024-03-10;\n\
    007;-0,5;;8;;;west;;;2024-03-05\n\
    c;0;0;10;big;z1;east;control;2024-03-01;2024-03-02\n";

#[test]
fn every_kind_of_cell_is_filled_from_the_rest_and_known_cells_stay() {
    let desk = trained("given = ['arm']\nignore = ['id']");
    // A classifier's further columns are no conditions of the flow.
    desk.run("train t.toml --resume --set train.classifier=[size]");
    desk.write("gaps.csv", GAPS);
    let made = desk.run("restore runs/t --measured gaps.csv -n 200");
    assert!(
        made.starts_with("ID,z,x,y,size,zone,region,arm,start,end\n") && !made.contains(",,") && !made.contains(",\n")
    );
    assert!(made.ends_with(&"c,0,0,10,big,z1,east,control,2024-03-01,2024-03-02\n".repeat(200)));
    let (of, words) = (
        |name, row: usize| numbers(&made, name)[200 * row..][..200].to_vec(),
        |name, row: usize| texts(&made, name)[200 * row..][..200].to_vec(),
    );
    let part = |name, row, wanted: &[&str]| share(&words(name, row), |word| wanted.contains(&word.as_str()));

    assert_eq!(
        (of("x", 0), words("ID", 0)[0].as_str(), words("ID", 1)[0].as_str()),
        (vec![1.00005; 200], "'=a", "007")
    );
    assert_near(mean(&of("y", 0)), 12.0, 0.25);
    assert_near(deviation(&of("y", 0)), 0.5, 0.15);
    assert_near(mean(&of("x", 1)), -16.0 / 17.0, 0.15);
    assert!(part("size", 0, &["big"]) > 0.9 && part("size", 1, &["small"]) > 0.9);
    assert!(part("arm", 0, &["treated"]) > 0.9 && part("arm", 1, &["control"]) > 0.9);
    assert_eq!((part("region", 0, &["east"]), part("zone", 1, &["z2", "z3"])), (1.0, 1.0));
    assert_near(part("zone", 1, &["z2"]), 0.5, 0.2);
    assert_eq!(
        (
            part("end", 0, &["2024-03-10", "2024-03-11", "2024-03-12"]),
            part("start", 1, &["2024-03-03", "2024-03-04", "2024-03-05"])
        ),
        (1.0, 1.0)
    );

    desk.refuses("restore runs/t --measured gaps.csv --noise 1", &["--operator"]);
    desk.refuses("restore runs/t --measured gaps.csv --out gaps.csv", &["would be lost"]);
    desk.refuses("restore runs/t --measured gaps.csv --operator blur:1", &["acts on numbers"]);
    desk.write("typo.csv", GAPS.replace("size", "sise"));
    desk.refuses("restore runs/t --measured typo.csv", &["typo.csv", "size"]);
}

#[test]
fn a_mixtures_empty_cells_follow_its_conditional_law() {
    let desk = Desk::new();
    let part = |mean: f64, colour| serde_json::json!({"weight": 1, "mean": [mean, 3.0 * mean], "std": 1, "given": {"colour": colour}});
    desk.write(
        "m.json",
        serde_json::json!({"columns": ["a", "b"], "components": [part(-1.0, "blue"), part(1.0, "red")]}).to_string(),
    );
    desk.write("gaps.csv", "a,b,colour\n0.5,,\n,,blue\n");
    let made = desk.run("restore m.json --measured gaps.csv -n 2000");
    let (b, red) = (numbers(&made, "b"), 1.0 / (1.0 + (-1f64).exp()));
    assert_near(share(&texts(&made, "colour")[..2000], |colour| colour == "red"), red, 0.03);
    assert_near(mean(&b[..2000]), 6.0 * red - 3.0, 0.2);
    assert_near(mean(&b[2000..]), -3.0, 0.08);
    assert_near(deviation(&b[2000..]), 1.0, 0.06);
    desk.write("typo.csv", "a,b,color\n0.5,,red\n");
    desk.refuses("restore m.json --measured typo.csv", &["Did you mean \"colour\""]);
}
