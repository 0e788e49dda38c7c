//! `measure` and `restore`.

use nalgebra::{DMatrix, DVector};
use tiltflow_data::Array;

use super::*;

const STD: f64 = 2.0;

/// One Gaussian of this shape as `g.json`. Returns its mean.
fn gaussian(desk: &Desk, shape: &[u64]) -> Vec<f64> {
    let mean: Vec<f64> = (0..shape.iter().product::<u64>()).map(|k| 10.0 + (k % 5) as f64).collect();
    let columns: Vec<String> = (0..mean.len()).map(|k| format!("x{k}")).collect();
    desk.write("g.json", serde_json::json!({"columns": columns, "shape": shape, "components": [{"weight": 1, "mean": mean, "std": STD, "given": {}}]}).to_string());
    mean
}

/// A desk with a file for each operator on 6×6 images, and poses.
fn instruments() -> Desk {
    let (desk, mut stream) = (Desk::new(), Stream::new(0, Purpose::Sample));
    desk.write_npy("a.npy", &[3, 36], &stream.normals(108).map(f64::from).collect::<Vec<_>>());
    desk.write_npy("m.npy", &[6, 6], &(0..36).map(|k| f64::from(k % 7 < 4)).collect::<Vec<_>>());
    desk.write_npy("k.npy", &[1, 2], &[0.7, 0.3]);
    desk.write("poses.csv", "rot,tilt,psi,defocus\n0,0,0,1.0\n30,80,10,1.5\n200,40,-70,2.0\n");
    desk
}

fn read(desk: &Desk, name: &str) -> Array {
    Array::read(&desk.path(name)).or_else(|_| Array::read_complex(&desk.path(name))).unwrap()
}

#[test]
fn the_default_gives_a_gaussians_mean_and_covariance_through_every_operator() {
    const COUNT: usize = 3000;
    let desk = instruments();
    let specs =
        ["matrix:a.npy", "mask:m.npy", "blur:1", "blur:k.npy", "downsample:2", "mri:m.npy", "ct:4", "cryoem:poses.csv"];
    for spec in specs {
        let shape: &[u64] = if spec.starts_with("cryoem") { &[4, 4, 4] } else { &[6, 6] };
        let mean = DVector::from_vec(gaussian(&desk, shape));
        let dim = mean.len();
        let stack = |count: usize| [&[count as u64], shape].concat();
        desk.write_npy("basis.npy", &stack(dim), DMatrix::<f64>::identity(dim, dim).as_slice());
        desk.write_npy(
            "x.npy",
            &stack(1),
            mean.map_with_location(|k, _, mean| mean + STD * (k as f64).sin()).as_slice(),
        );
        let volume = format!("--set data.volume={}", shape.len() == 3);
        desk.run(&format!("measure basis.npy --operator {spec} --out columns.npy {volume}"));
        desk.run(&format!("measure x.npy --operator {spec} --noise 0.5 --out y.npy {volume}"));
        desk.run(&format!("restore g.json --measured y.npy --operator {spec} --noise 0.5 -n {COUNT} --out made.npy"));

        let [a, y, made] = ["columns.npy", "y.npy", "made.npy"].map(|name| read(&desk, name));
        let a = DMatrix::from_vec(a.width(), dim, a.values);
        let covariance = (a.tr_mul(&a) / 0.25 + DMatrix::identity(dim, dim) / (STD * STD)).try_inverse().unwrap();
        let centre = &mean + &covariance * a.tr_mul(&(DVector::from_vec(y.values) - &a * &mean)) / 0.25;
        // Whitened by the true posterior, the samples are standard normal, in its narrow directions too.
        let mut made = DMatrix::from_vec(dim, COUNT, made.values);
        made.column_iter_mut().for_each(|mut sample| sample -= &centre);
        let white = covariance.cholesky().unwrap().l().solve_lower_triangular(&made).unwrap();
        let excess = &white * white.transpose() / COUNT as f64 - DMatrix::identity(dim, dim);
        let errors = [white.column_mean().amax(), excess.amax(), excess.trace().abs() / dim as f64];
        assert!(errors[0] < 0.08 && errors[1] < 0.13 && errors[2] < 0.04, "{spec}: {errors:?}");
    }
}

#[test]
fn no_result_depends_on_its_neighbours_and_zero_noise_is_kept_exactly() {
    let desk = instruments();
    let mean = gaussian(&desk, &[6, 6]);
    let hidden: Vec<f64> = (0..36).map(|k| if k % 7 < 4 { 12.5 } else { f64::NAN }).collect();
    desk.write_npy("one.npy", &[6, 6], &hidden);
    desk.write_npy("two.npy", &[2, 6, 6], &[hidden, mean.iter().map(|mean| mean * 3.0).collect()].concat());
    for method in ["moments", "dps", "pigdm", "ddrm", "red-diff", "particles"] {
        let [one, two] = [("one", 1), ("two", 5)].map(|(name, batch)| {
            let flags = format!("--method {method} --steps 30 --batch-size {batch}");
            let name = if method == "particles" { "one" } else { name };
            desk.run(&format!(
                "restore g.json --measured {name}.npy --operator mask:m.npy -n 3 {flags} --out made.npy"
            ));
            read(&desk, "made.npy").values
        });
        assert!(one.len() == 108 && one.iter().zip(&two).all(|(a, b)| (a - b).abs() < 0.01), "{method}");
        let worst = one
            .iter()
            .enumerate()
            .filter(|(k, _)| k % 36 % 7 < 4)
            .fold(0.0, |worst, (_, value)| (value - 12.5).abs().max(worst));
        assert!(worst < if ["dps", "red-diff"].contains(&method) { 0.6 } else { 1e-3 }, "{method}: {worst}");
    }
}

#[test]
fn the_clean_data_gives_scores_and_a_figure() {
    let (desk, mut stream) = (instruments(), Stream::new(1, Purpose::Sample));
    let clean: Vec<f64> =
        gaussian(&desk, &[6, 6]).repeat(40).into_iter().map(|mean| mean + STD * f64::from(stream.normal())).collect();
    desk.write_npy("clean.npy", &[40, 6, 6], &clean);
    desk.run("measure clean.npy --operator blur:0.6 --noise 0.5 --out y.npy");
    let found = desk.json("restore g.json --measured y.npy --operator blur:0.6 --noise 0.5 --clean clean.npy --figure f.png --out made.npy");
    let made = read(&desk, "made.npy").values;
    let error =
        |k: usize| (clean[k] - (0..8).map(|draw| made[k / 36 * 288 + draw * 36 + k % 36]).sum::<f64>() / 8.0).powi(2);
    // Black and white are two deviations beyond the least and the greatest mean.
    let decibels: Vec<f64> = (0..40)
        .map(|image| 10.0 * (144.0 * 36.0 / (36 * image..36 * image + 36).map(error).sum::<f64>()).log10())
        .collect();
    assert_near(found["psnr"].as_f64().unwrap(), mean(&decibels), 1e-3);
    assert_near(found["spread"].as_f64().unwrap(), 1.0, 0.07);
    assert!((0.7..1.0).contains(&found["ssim"].as_f64().unwrap()));
    let figure = image::open(desk.path("f.png")).unwrap();
    assert_eq!((figure.width() / 57, figure.height() / 57), (10, 16));
}

#[test]
fn what_does_not_fit_is_refused_with_what_was_expected() {
    let desk = instruments();
    let mean = gaussian(&desk, &[6, 6]);
    desk.write_npy("y.npy", &[1, 6, 6], &mean);
    desk.write_npy("nan.npy", &[6, 6], &[f64::NAN; 36]);
    desk.write_npy("zero.npy", &[6, 6], &[0.0; 36]);
    desk.write_npy("lines.npy", &[2, 10], &[0.0; 20]);
    image::GrayImage::new(5, 6).save(desk.path("small.png")).unwrap();
    for (flags, words) in [
        ("y.npy --operator downsample:2", &["y.npy", "[3, 3]", "[1, 6, 6]"][..]),
        ("y.npy --operator downsample:4", &["divides"]),
        ("y.npy --operator matrix:m.npy", &["m.npy", "[measurements, 36]"]),
        ("y.npy --operator mask:a.npy", &["a.npy", "[6, 6]"]),
        ("y.npy --operator mask:small.png", &["small.png", "6 high and 6 wide"]),
        ("y.npy --operator mask:zero.npy", &["nothing is measured"]),
        ("y.npy --operator mask:nan.npy", &["nan.npy", "finite"]),
        ("y.npy --operator mri:m.npy", &["y.npy", "complex"]),
        ("y.npy --operator blur:0", &["above 0"]),
        ("y.npy --operator blurr:1", &["Did you mean \"blur\""]),
        ("y.npy --operator cryoem:poses.csv", &["cubic"]),
        ("y.npy --operator blur:1 --noise -1", &["--noise", "0 or more"]),
        ("y.npy --operator blur:1 --noise nan", &["--noise"]),
        ("y.npy --operator blur:1 --out y.npy", &["would be lost"]),
        ("y.npy --operator mask:m.npy --out m.npy", &["would be lost"]),
        ("y.npy", &["--operator"]),
        ("nan.npy --operator blur:1", &["nan.npy", "measurement 1, entry 1", "finite"]),
        ("small.png --operator blur:1", &["6 high and 6 wide"]),
        ("lines.npy --operator ct:2 --method ddrm", &["singular basis"]),
    ] {
        desk.refuses(&format!("restore g.json --measured {flags}"), words);
    }
}

#[test]
fn a_trained_networks_posterior_is_far_nearer_by_default_than_by_dps() {
    let (desk, mut stream) = (Desk::new(), Stream::new(3, Purpose::Sample));
    let draw = |stream: &mut Stream| [0; 2].map(|_| 8.0 * ((stream.uniform() * 5.0).floor() - 2.0) + stream.normal());
    desk.table("grid", "a,b", 20_000, "[train]\nsteps = 9000\nbatch = 256\n[model]\nwidth = 32\ndepth = 6", |stream| {
        draw(stream).map(|x| x.to_string()).join(",")
    });
    desk.run("train grid.toml");
    desk.write_npy("a.npy", &[1, 2], &[0.8, 0.3]);
    desk.write_npy("y.npy", &[1, 1], &[4.0]);
    let kept = std::iter::repeat_with(|| (draw(&mut stream), stream.uniform()))
        .filter(|([a, b], u)| *u < (-2.0 * (0.8 * a + 0.3 * b - 4.0).powi(2)).exp());
    let truth = tiltflow_metrics::Points::new(kept.take(5000).flat_map(|(x, _)| x).collect(), 2);
    let [default, dps] = ["", "--method dps"].map(|method| {
        desk.run(&format!(
            "restore runs/grid --measured y.npy --operator matrix:a.npy --noise 0.5 -n 1000 {method} --out made.npy"
        ));
        let made = read(&desk, "made.npy").values.into_iter().map(|value| value as f32).collect();
        tiltflow_metrics::sliced_wasserstein(&truth, &tiltflow_metrics::Points::new(made, 2))
    });
    println!("default {default:.2}, dps {dps:.2}");
    assert!(default < 0.5 * dps, "{default} against {dps}");
}
