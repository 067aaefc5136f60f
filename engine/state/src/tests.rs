use std::fs;

use super::*;

async fn store_numbers(path: &Path, pipeline: &str, last: u32) {
    let store = RocksStore::open(path).unwrap();
    for number in 1..=last {
        let mut changes = StateChanges::default();
        changes.set("number", &number);
        changes.set(format!("only/{number}"), &number);
        changes.remove(format!("only/{}", number - 1));
        store.write(pipeline, &changes).await.unwrap();
    }
}

fn refusal(path: &Path) -> String {
    RocksStore::open(path).err().expect("it opened").to_string()
}

fn write_ahead_log(path: &Path) -> PathBuf {
    let files = fs::read_dir(path.join("state")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|end| end == "log")).max().unwrap()
}

#[tokio::test]
async fn pipelines_with_like_names_keep_their_own_state_across_restarts() {
    let directory = tempfile::tempdir().unwrap();
    store_numbers(directory.path(), "shop", 3).await;
    store_numbers(directory.path(), "shop2", 5).await;

    let store = RocksStore::open(directory.path()).unwrap();
    assert_eq!(store.load("shop").await.unwrap().list::<u32>("").unwrap(), [3, 3]);
    assert_eq!(store.load("shop2").await.unwrap().list::<u32>("").unwrap(), [5, 5]);
    assert!(store.load("sho").await.unwrap().list::<u32>("").unwrap().is_empty());
}

#[test]
fn a_second_opening_is_refused_and_names_the_holder() {
    let directory = tempfile::tempdir().unwrap();
    let _first = RocksStore::open(directory.path()).unwrap();
    let refusal = refusal(directory.path());
    assert!(refusal.contains(&format!("in use by another logwake (process {})", std::process::id())));
}

#[tokio::test]
async fn a_torn_last_write_falls_back_to_the_one_before() {
    let directory = tempfile::tempdir().unwrap();
    store_numbers(directory.path(), "shop", 9).await;
    let log = write_ahead_log(directory.path());
    let bytes = fs::read(&log).unwrap();
    fs::write(&log, &bytes[..bytes.len() - 5]).unwrap();

    let state = RocksStore::open(directory.path()).unwrap().load("shop").await.unwrap();
    assert_eq!(state.list::<u32>("").unwrap(), [8, 8]);
}

#[tokio::test]
async fn damage_is_never_taken_for_a_new_directory() {
    let spoilers: [fn(&Path); 4] = [
        |path| fs::remove_dir_all(path.join("state")).unwrap(),
        |path| fs::remove_file(path.join("state/CURRENT")).unwrap(),
        |path| fs::write(path.join("FORMAT"), "\0\0").unwrap(),
        |path| {
            let mut bytes = fs::read(write_ahead_log(path)).unwrap();
            bytes[30] ^= 0xff;
            fs::write(write_ahead_log(path), bytes).unwrap();
        },
    ];
    for spoil in spoilers {
        let directory = tempfile::tempdir().unwrap();
        store_numbers(directory.path(), "shop", 9).await;
        spoil(directory.path());
        assert!(refusal(directory.path()).contains("is damaged"), "{}", refusal(directory.path()));
    }
}

#[test]
fn a_later_format_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("FORMAT"), "2\n").unwrap();
    assert!(refusal(directory.path()).contains("has format 2"));
}
