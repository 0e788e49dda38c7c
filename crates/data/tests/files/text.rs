//! Delimited text as people save it.

use rand::{RngExt, seq::IndexedRandom};
use tiltflow_data::{CsvWriter, DateOrder, Heading, Kind, RowWriter};

use super::*;

const CLEAN: &str = "site,depth,count,seen\n\"Bay, north\",1.5,3,2024-01-31\nReef,,40,2024-02-01\nReef,12.25,5,\nCove,0.5,6,2024-03-15\n";

#[test]
fn saved_variants_read_as_the_clean_file() {
    let expected = read(CLEAN);
    assert_eq!(
        expected[1..],
        ["depth number: 1.5||12.25|0.5", "count integer: 3|40|5|6", "seen date: 2024-01-31|2024-02-01||2024-03-15"]
    );
    let with = |separator: &str| CLEAN.replace(", n", "\0").replace(',', separator).replace('\0', ", n");
    for variant in [
        with(";"),
        with("\t"),
        with("|"),
        with(", "),
        with(";").replace('.', ","),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace("\nCove", "\n\n,,,\n  \nCove") + "\n\n",
        format!("Survey of 2024\n\n{CLEAN}"),
        format!("Survey,,,\n,,,\n{CLEAN}"),
        format!("Survey, spring\n# exported by hand\n{CLEAN}"),
        format!("{CLEAN}Total,14.25,54,\n"),
        CLEAN.replace("seen\n", "seen\n,-,-,\n"),
        CLEAN.replace("\nCove", "\nsite,depth,count,seen\nCove"),
        CLEAN.replace(",,", ",NA,").replace(",5,", ",5.0,N/A"),
        CLEAN.replace(",,", ",#DIV/0!,").replace("12.25", "1.225e1"),
        CLEAN
            .replace("2024-01-31", "31/01/2024")
            .replace("2024-02-01", "01/02/2024")
            .replace("2024-03-15", "15/03/2024"),
        CLEAN.replace("2024-01-31", "1/31/2024").replace("2024-02-01", "2/1/2024").replace("2024-03-15", "3/15/2024"),
        CLEAN
            .replace("2024-01-31", "31 Jan 2024")
            .replace("2024-02-01", "1.2.2024")
            .replace("2024-03-15", "2024/03/15"),
    ] {
        assert_eq!(read(&variant), expected, "{variant}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{}", with("\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(describe(&columns("t.TXT", utf16, Source::default()).unwrap()), expected);
}

#[test]
fn each_kind_is_inferred() {
    for (cells, expected) in [
        ("TRUE|false|true|", "boolean: true|false|true|"),
        ("00501|10001|00501|7", "category: 00501|10001|00501|7"),
        ("EU|NA|AS|NA", "category: EU|NA|AS|NA"),
        ("None|?|mild|NA", "category: None|?|mild|"),
        ("0|1|2|3+", "category: 0|1|2|3+"),
        ("$1,200.50|−3|12%|?", "number: 1200.5|-3|12|"),
        ("9:05|1:30:15 PM|23:59:59.5|12:00 AM", "time: 09:05:00|13:30:15|23:59:59.5|00:00:00"),
        (
            "2024-01-31 08:00|2024-01-31T08:00:01|1969-12-31|",
            "datetime: 2024-01-31T08:00:00|2024-01-31T08:00:01|1969-12-31T00:00:00|",
        ),
        ("2024-01-31T01:00:00+02:00|2024-01-31T01:00:00Z||", "datetime: 2024-01-30T23:00:00Z|2024-01-31T01:00:00Z||"),
    ] {
        let text: String = cells.split('|').enumerate().map(|(row, cell)| format!("{row}\t{cell}\n")).collect();
        let found = read(&format!("row\tv\n{text}")).remove(1);
        assert_eq!(if expected.starts_with("boolean") { found.to_lowercase() } else { found }, format!("v {expected}"));
    }
    assert_eq!(
        read(&format!("n,g\n{}1,Male\n1,AA\n", "1,male\n1,Aa\n".repeat(10)))[1].rsplit('|').take(2).collect::<Vec<_>>(),
        ["AA", "male"]
    );
}

#[test]
fn what_is_ambiguous_names_the_setting_that_settles_it() {
    let attempt = |text: &str, source| columns("t.csv", text, source).map(|columns| describe(&columns));
    let (commas, dates, bare) = ("a;b\n1,234;x\n2,500;y\n", "a,b\n01/02/2024,x\n03/04/2024,y\n", "1.5,2\n3,4\n5,6\n");
    assert_refused(attempt(commas, Source::default()), &["t.csv", "line 2", "1,234", "data.decimal"]);
    assert_eq!(attempt(commas, Source { decimal: Some('.'), ..Source::default() }).unwrap()[0], "a integer: 1234|2500");
    assert_eq!(read("a;b\n1,234;0,5\n2,500;1,25\n")[0], "a number: 1.234|2.5");
    assert_eq!(read("a;b\n1.234;0,5\n2.500;1,25\n")[0], "a integer: 1234|2500");
    assert_refused(attempt(dates, Source::default()), &["01/02/2024", "data.dates"]);
    assert_eq!(
        attempt(dates, Source { dates: Some(DateOrder::Mdy), ..Source::default() }).unwrap()[0],
        "a date: 2024-01-02|2024-03-04"
    );
    assert_refused(attempt(bare, Source::default()), &["line 1", "data.header"]);
    assert_eq!(attempt(bare, Source { header: Some(0), ..Source::default() }).unwrap()[0], "x0 number: 1.5|3|5");
}

#[test]
fn a_fault_is_named_by_its_line() {
    let rows: String = (0..40).map(|row| format!("{row}.5,2024-01-{:02}\n", row % 28 + 1)).collect();
    for (last, words) in [
        ("about 3,2024-01-01", &["line 43", "\"a\"", "about 3"][..]),
        ("inf,2024-01-01", &["line 43", "not a finite number"]),
        ("1,2023-02-30", &["line 43", "2023-02-30", "not a date"]),
        ("1", &["line 43", "1 cells"]),
        ("1,2024-01-01,3", &["line 43", "3 cells"]),
        ("\"1,2024-01-01\n2,2024-01-01", &["line 43", "never closes"]),
    ] {
        assert_refused(columns("t.csv", format!("a,b\n\n{rows}{last}\n"), Source::default()), words);
    }
    assert_refused(columns("t.csv", b"a,b\n1,x\n2,caf\xe9\n", Source::default()), &["line 3", "UTF-8"]);
    assert_refused(columns("t.csv", "a,b\n", Source::default()), &["no rows"]);
    assert_refused(columns("t.csv", "a,a\n1,2\n", Source::default()), &["twice"]);
}

#[test]
fn written_text_is_no_formula_and_reads_back_unchanged() {
    let (mut rng, pieces) = (rng(), ["=", "+", "-", "@", "'", "\"", ",", ";", "\n", "a", "SUM(A1)", "é", "1"]);
    for _ in 0..200 {
        let mut text =
            || (0..rng.random_range(1..5)).map(|_| *pieces.choose(&mut rng).unwrap()).collect::<String>() + "x";
        let levels = vec![text().trim().to_owned(), "-".into(), "+".into(), "-5".into()];
        let headings = [Heading::new("=n", Kind::Number), Heading { levels, ..Heading::new("text", Kind::Category) }];
        let mut bytes = Vec::new();
        let mut writer = Box::new(CsvWriter::new(&mut bytes, &headings).unwrap());
        writer.write(&[-1.5, 0.0, 2.0, 1.0, 3.0, 2.0, 4.0, 3.0]).unwrap();
        writer.finish().unwrap();
        let cells: Vec<String> =
            csv::Reader::from_reader(&bytes[..]).records().map(|row| row.unwrap()[1].into()).collect();
        assert!(
            bytes.starts_with(b"'=n") && !cells[0].starts_with(['=', '+', '-', '@']) && cells[1..] == ["-", "+", "-5"],
            "{cells:?}"
        );
        let expected = ["=n number: -1.5|2|3|4".into(), format!("text category: {}", headings[1].levels.join("|"))];
        assert_eq!(describe(&columns("t.csv", &bytes, Source::default()).unwrap()), expected);
    }
}

#[test]
fn damaged_text_never_panics() {
    let (mut rng, mut loaded) = (rng(), 0);
    for _ in 0..1500 {
        let mut text: Vec<char> = CLEAN.chars().collect();
        for _ in 0..rng.random_range(1..6) {
            let at = rng.random_range(0..text.len());
            text[at] =
                *[',', ';', '"', '\n', ' ', '\t', '-', ':', '9', 'e', 'é', '\0', '.', '/'].choose(&mut rng).unwrap();
        }
        loaded += usize::from(dataset(&text.into_iter().collect::<String>(), Source::default()).is_ok());
    }
    assert!((100..1400).contains(&loaded), "{loaded}");
}

#[test]
fn a_header_is_never_lost_or_needlessly_doubted() {
    assert_eq!(read("a,b,\n1,2,x\n4,5,y\n7,8,x\n")[2], "column_3 category: x|y|x");
    assert_eq!(read("smoker,age\nsmoker,30\nnever,41\n")[0], "smoker category: smoker|never");
    assert_eq!(read("site,2019,2020\nx,1,2\ny,3,4\n")[1], "2019 integer: 1|3");
    assert_refused(columns("t.csv", "a,,c\nu,v,x\nw,z,y\nq,r,s\n", Source::default()), &["line 1", "data.header"]);
    assert_refused(
        columns("t.csv", "39,State,7\n50,Self,9\n38,State,9\n", Source::default()),
        &["line 1", "data.header"],
    );
    let mixed = "when;where\n1/2/2024 10:00;New York City\n1/13/2024 11:00;Rio de Janeiro\n";
    assert!(
        columns("t.csv", mixed, Source::default())
            .map_or_else(|error| error.to_string().contains("data.separator"), |found| found.len() == 2)
    );
    let aligned = " a   b\n 1  20\n30   4\n";
    assert_refused(columns("t.csv", aligned, Source::default()), &["data.separator"]);
    assert_eq!(
        describe(&columns("t.csv", aligned, Source { separator: Some(' '), ..Source::default() }).unwrap())[1],
        "b integer: 20|4"
    );
}
