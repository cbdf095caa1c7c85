//! A bad disk costs only hits.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use levee_tests::redis::TestRedis;
use levee_tests::{Origin, eventually};

use super::{MIB, ONLY_DISK, builder, file, files, folder, source_of, start, wait_for_files};
use crate::site::Way;

const LENGTHS: [usize; 3] = [900, 70_000, 3 * MIB];

fn flip(path: &Path, place: impl Fn(u64) -> u64) {
    let (file, mut byte) = (File::options().read(true).write(true).open(path).unwrap(), [0]);
    let (at, modified) = (place(file.metadata().unwrap().len()), file.metadata().unwrap().modified().unwrap());
    file.read_exact_at(&mut byte, at).unwrap();
    file.write_all_at(&[!byte[0]], at).unwrap();
    file.set_modified(modified).unwrap();
}

#[tokio::test]
async fn no_damage_to_a_file_reaches_a_client() {
    let damages: [fn(&Path); 7] = [
        |path| flip(path, |length| length - 1),
        |path| flip(path, |_| 60),
        // The format's version.
        |path| flip(path, |_| 6),
        |path| File::options().write(true).open(path).unwrap().set_len(fs::metadata(path).unwrap().len() / 2).unwrap(),
        |path| fs::write(path, "").unwrap(),
        |path| fs::remove_file(path).unwrap(),
        |path| fs::remove_file(path).and_then(|()| std::os::unix::fs::symlink("/dev/zero", path)).unwrap(),
    ];
    let origin = Origin::start(|request| file(request, 1)).await;
    let runs =
        damages.into_iter().flat_map(|damage| [(damage, false), (damage, true)]).map(async |(damage, only_slices)| {
            let gateway = start(ONLY_DISK, &origin).await;
            for length in LENGTHS {
                source_of(&gateway, length, 1).await;
            }
            wait_for_files(&gateway, 6).await;
            // Older kernels keep a file's time of change only to a tick of the clock.
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            let is_chosen = |path: &&_| !only_slices || fs::metadata(path).unwrap().len() > MIB as u64;
            files(&gateway).iter().filter(is_chosen).for_each(|path| damage(path));
            for length in LENGTHS {
                let expected = if only_slices && length < MIB { "disk" } else { "origin" };
                assert_eq!(source_of(&gateway, length, 1).await, expected);
                assert_eq!(source_of(&gateway, length, 1).await, "disk");
            }
        });
    futures::future::join_all(runs).await;
}

#[tokio::test]
async fn a_file_that_is_kept_open_is_checked_at_each_hit_and_closed_once_it_is_deleted() {
    let origin = Origin::start(|request| file(request, 1)).await;
    let gateway = start(ONLY_DISK, &origin).await;
    let open_files = || {
        let links = fs::read_dir(format!("/proc/{}/fd", gateway.process.pid())).unwrap().flatten();
        let targets = links.filter_map(|link| fs::read_link(link.path()).ok());
        targets.filter(|target| target.starts_with(folder(&gateway)) && !target.ends_with(".levee-lock")).count()
    };
    for expected in ["origin", "disk"] {
        assert_eq!(source_of(&gateway, 70_000, 1).await, expected);
        wait_for_files(&gateway, 1).await;
    }
    // Older kernels keep a file's time of change only to a tick of the clock.
    tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    eventually("a hit keeps its file open", async || {
        source_of(&gateway, 70_000, 1).await == "disk" && open_files() == 1
    })
    .await;

    flip(&files(&gateway)[0], |length| length - 1);
    assert_eq!(source_of(&gateway, 70_000, 1).await, "origin");
    eventually("the new file is open", async || source_of(&gateway, 70_000, 1).await == "disk" && open_files() == 1)
        .await;
    fs::remove_dir_all(folder(&gateway)).unwrap();
    eventually("the deleted file is closed", async || open_files() == 0).await;
}

#[tokio::test]
async fn a_deleted_folder_is_made_again() {
    let origin = Origin::start(|request| file(request, 1)).await;
    let gateway = start(ONLY_DISK, &origin).await;
    for _ in 0..2 {
        for length in LENGTHS {
            assert_eq!(source_of(&gateway, length, 1).await, "origin");
        }
        eventually("the files are there", async || files(&gateway).len() == 6).await;
        wait_for_files(&gateway, 6).await;
        fs::rename(folder(&gateway), folder(&gateway).with_extension("old")).unwrap();
        fs::remove_dir_all(folder(&gateway).with_extension("old")).unwrap();
    }
}

#[tokio::test]
async fn a_disk_that_takes_nothing_fails_no_request_and_is_reported() {
    let origin = Origin::start(|request| file(request, 1)).await;
    // No folder can be made in the first, and in the second every write beyond 64 KiB fails.
    let unwritable = builder(Way::HitLane, &ONLY_DISK.replace("'cache'", "'/proc/levee'"), &origin);
    let full = builder(Way::HitLane, ONLY_DISK, &origin).prelude("trap '' XFSZ; ulimit -f 128");
    for builder in [unwritable, full] {
        let gateway = builder.start().await;
        for length in [LENGTHS, LENGTHS].concat() {
            source_of(&gateway, length, 1).await;
        }
        let is_reported = async || gateway.admin.get("/stats").await.text().contains("The disk tier is failing");
        eventually("the dashboard warns", is_reported).await;
        assert_eq!(gateway.metric("levee_disk_failing", &[]).await, 1.0);
    }
}

#[tokio::test]
async fn a_node_that_is_killed_while_it_writes_leaves_nothing_wrong() {
    let (origin, redis) = (Origin::start(|request| file(request, 1)).await, TestRedis::plain().await);
    let mut gateway = start(&format!("{ONLY_DISK}{}", redis.toml()), &origin).await;
    for round in 0..3 {
        let length = 30 * MIB + round;
        let mut download = gateway.get(&format!("/{length}")).send_streaming().await.unwrap();
        let mut received = 0;
        while received < (3 + round) * MIB {
            received += download.chunk().await.unwrap().unwrap().len();
        }
        gateway.process.kill();
        let (unfinished, foreign) =
            (folder(&gateway).join("00/0123456789abcdef.tmp.levee"), folder(&gateway).join("00/notes"));
        [&unfinished, &foreign].iter().for_each(|path| fs::write(path, "half").unwrap());
        gateway = gateway.restart().await;
        source_of(&gateway, length, 1).await;
        eventually("the unfinished file is deleted", async || !unfinished.exists()).await;
        assert!(foreign.exists());
    }
}
