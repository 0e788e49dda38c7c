//! A U-Net on a folder of images.

use image::{GrayImage, ImageBuffer, Luma};
use tiltflow_data::Array;

use super::*;

const SIZE: (usize, usize) = (13, 18);

/// A bright bar across or down a dark image, at a random place.
fn bars(desk: &Desk, settings: &str) {
    let mut stream = Stream::new(0, Purpose::Sample);
    for (k, class) in ["across", "down"].repeat(100).into_iter().enumerate() {
        let place = (stream.uniform() * 10.0) as u32;
        let is_lit = |x, y| (place..place + 3).contains(if class == "down" { &x } else { &y });
        let image = GrayImage::from_fn(SIZE.1 as u32, SIZE.0 as u32, |x, y| {
            Luma([if is_lit(x, y) { 100 } else { 10 } + (stream.uniform() * 4.0) as u8])
        });
        fs::create_dir_all(desk.path(&format!("bars/{class}"))).unwrap();
        image.save(desk.path(&format!("bars/{class}/{k}.png"))).unwrap();
    }
    desk.write("bars.toml", format!("[data]\npath = 'bars'\n[model]\nwidth = 16\n[train]\n{settings}"));
}

/// The share of the samples that change far more from row to row than along a row.
fn share_across(desk: &Desk, flags: &str) -> f64 {
    desk.run(&format!("sample runs/bars -n 40 {flags} --out made.npy"));
    let made = Array::read(&desk.path("made.npy")).unwrap();
    assert_eq!(made.shape, [40, SIZE.0, SIZE.1]);
    let change = |image: &[f64], step: usize| {
        (SIZE.1..image.len()).filter(|k| k % SIZE.1 > 0).map(|k| (image[k] - image[k - step]).powi(2)).sum::<f64>()
    };
    share(&made.values.chunks(made.width()).collect::<Vec<_>>(), |image| change(image, SIZE.1) > 3.0 * change(image, 1))
}

#[test]
fn a_folder_trains_a_unet_that_every_command_can_use() {
    let desk = Desk::new();
    bars(&desk, "steps = 700\nclassifier = true");
    desk.run("train bars.toml");
    assert_eq!(desk.json("info runs/bars")["kind"], "unet");
    for method in ["cfg", "classifier --guidance 4"] {
        assert!(share_across(&desk, &format!("--given label=across --method {method}")) > 0.8, "{method}");
        assert!(share_across(&desk, &format!("--given label=down --method {method}")) < 0.1, "{method}");
    }
    assert!(desk.json("sweep runs/bars --guidance 1 -n 30")[0]["probability"].as_f64().unwrap() > 0.9);

    desk.run("distill runs/bars --steps 150 --out fast");
    desk.run("sample fast -n 40 --steps 1 --given label=across --out jumped.npy");
    let student = Array::read(&desk.path("jumped.npy")).unwrap().values;
    let blurred = share(&student, |value| (35.0..80.0).contains(value));
    assert!(blurred < 0.2 && share(&student, |&value| value > 80.0) > 0.1);

    // Dim files stay as dim as they were.
    desk.run("sample runs/bars -n 60 --out made");
    let first = image::open(desk.path("made/00.png")).unwrap();
    assert!(first.color() == image::ColorType::L8 && first.as_bytes().iter().all(|value| (10..104).contains(value)));
    let distance = |samples: &str| {
        desk.json(&format!("compare bars {samples} --out r.html"))["pair_error"]["value"].as_f64().unwrap()
    };
    assert!(distance("made") < 0.6 * distance("made.npy"), "one class alone is further from the whole");
    assert_eq!(desk.json("compare bars bars")["memorisation"]["copies"], 1.0);
    assert!(String::from_utf8(desk.read("r.html")).unwrap().contains("data:image/png"));
    assert_eq!(desk.run("likelihood runs/bars --input made/00.png --draws 2").lines().count(), 2);

    desk.write("asked.csv", "label\ndown\nacross\ndown\n");
    let height = |flags: &str| {
        desk.run(&format!("sample runs/bars {flags} --out sheet.png"));
        image::open(desk.path("sheet.png")).unwrap().height()
    };
    assert!(
        height("-n 3") < height("-n 3 --given label=down")
            && height("-n 3 --given label=down") < height("-n 1 --given-file asked.csv")
    );
}

#[test]
fn previews_and_a_pause_leave_the_weights_as_they_would_be() {
    let desk = Desk::new();
    bars(&desk, "steps = 60\nbatch = 8");
    desk.run("train bars.toml");

    /// Sleeps until a preview is due, and stops once there is one.
    struct Slow(PathBuf);
    impl tiltflow::Observer for Slow {
        fn should_stop(&self) -> bool {
            std::thread::sleep(std::time::Duration::from_millis(150));
            self.0.exists()
        }
    }
    let (config, engine) = (
        tiltflow::Config::load(desk.path("bars.toml")).unwrap(),
        tiltflow::Engine::new(tiltflow::DeviceChoice::Cpu, Some(1)).unwrap(),
    );
    let outcome = tiltflow::train(
        &config,
        desk.path("slow"),
        tiltflow::Existing::Refuse,
        &engine,
        &Slow(desk.path("slow/preview.png")),
    );
    assert!(matches!(outcome, Err(tiltflow::Error::Interrupted)));
    desk.run("train bars.toml --out slow --resume");
    assert_eq!(desk.read("slow/weights.safetensors"), desk.read("runs/bars/weights.safetensors"));
}

#[test]
fn sixteen_bit_files_come_back_with_sixteen_bits() {
    let desk = Desk::new();
    fs::create_dir(desk.path("deep")).unwrap();
    for k in 0..8 {
        ImageBuffer::from_fn(12, 12, |x, _| Luma([1000 + (k * x) as u16]))
            .save(desk.path(&format!("deep/{k}.png")))
            .unwrap();
    }
    desk.write("deep.toml", desk.run("init deep"));
    desk.run("train deep.toml --set train.steps=2");
    desk.run("sample runs/deep -n 1 --out made");
    assert!(
        image::open(desk.path("made/0.png"))
            .unwrap()
            .as_luma16()
            .unwrap()
            .iter()
            .all(|value| (1000..=1077).contains(value))
    );
}

#[test]
fn settings_for_images_are_refused_on_a_table() {
    let desk = Desk::new();
    for (setting, word) in
        [("model.kind=unet", "needs images"), ("data.flip=true", "for images"), ("data.resize=[8,8]", "for images")]
    {
        desk.refuses(&format!("train configs/two_fates.toml --set {setting}"), &[word]);
    }
}
