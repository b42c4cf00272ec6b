use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use hpcdoctor_fs::{Entry, File, Fs, Kind, Metadata, Tree};

#[test]
fn no_path_or_symlink_leads_out_of_a_root() {
    let outer = tempfile::tempdir().unwrap();
    let root = outer.path().join("root");
    fs::create_dir_all(root.join("etc")).unwrap();
    fs::write(outer.path().join("secret"), "outside").unwrap();
    fs::write(root.join("secret"), "inside").unwrap();
    symlink("../../secret", root.join("etc/up")).unwrap();
    symlink("/secret", root.join("etc/absolute")).unwrap();
    symlink(outer.path().join("secret"), root.join("etc/host")).unwrap();
    symlink("loop", root.join("loop")).unwrap();

    let rooted = Fs::rooted(&root).unwrap();
    for path in ["/etc/up", "/etc/absolute", "/../secret", "/etc/../../../secret"] {
        assert_eq!(rooted.read_text(Path::new(path)).unwrap(), "inside", "{path}");
    }
    assert!(!rooted.exists(Path::new("/etc/host")));
    assert!(rooted.open(Path::new("/loop")).is_err());
}

#[test]
fn a_bind_covers_what_was_there_and_makes_its_own_parents() {
    let (image, host) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::create_dir(image.path().join("opt")).unwrap();
    fs::write(image.path().join("opt/own"), "image").unwrap();
    fs::write(host.path().join("file"), "host").unwrap();

    let bound = Fs::rooted(image.path()).unwrap().bind(&Fs::host(), host.path(), Path::new("/opt/cray/pe")).unwrap();
    assert_eq!(bound.read_text(Path::new("/opt/cray/pe/file")).unwrap(), "host");
    assert_eq!(bound.names_in(Path::new("/opt")), ["cray", "own"]);

    let covered = bound.bind(&Fs::host(), host.path(), Path::new("/opt")).unwrap();
    assert_eq!(covered.names_in(Path::new("/opt")), ["file"]);
}

#[test]
fn the_folders_that_binds_make_are_told_apart() {
    let empty = tempfile::tempdir().unwrap();
    let bind = |fs: Fs, at: &str| fs.bind(&Fs::host(), empty.path(), Path::new(at)).unwrap();
    let bound = ["/a/x", "/b/x"].into_iter().fold(Fs::rooted(empty.path()).unwrap(), bind);
    let [a, b] = ["/a", "/b"].map(|path| bound.metadata(Path::new(path)).unwrap().id);
    assert_ne!(a, b);
}

#[test]
fn files_that_do_not_know_their_length_are_read_whole() {
    for path in ["/proc/sys/kernel/pid_max", "/proc/filesystems", "/sys/devices/system/cpu/online"] {
        assert_eq!(Fs::host().read_text(Path::new(path)).unwrap(), fs::read_to_string(path).unwrap());
    }
}

#[test]
fn pieces_of_a_file_are_right_in_any_order_and_after_it_grows() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    let content = Vec::from_iter((0..100_000u32).map(|number| (number % 251) as u8));
    for len in [0, 100, 5000, 32_768, 70_000] {
        fs::write(&path, &content[..len]).unwrap();
        let file = Fs::host().open(&path).unwrap();
        for (offset, most) in [(6000, 8), (0, 64), (4090, 20), (10, 5000), (len.saturating_sub(3), 9), (len, 1)] {
            let mut piece = vec![0; most];
            let count = file.fill(&mut piece, offset as u64).unwrap();
            assert_eq!(piece[..count], content[offset.min(len)..(offset + most).min(len)], "{len} {offset}");
        }
        fs::write(&path, &content).unwrap();
        assert_eq!(file.fill(&mut [0; 9], len as u64).unwrap(), 9);
    }
}

#[test]
fn only_a_remembering_view_misses_a_new_file() {
    let folder = tempfile::tempdir().unwrap();
    let (path, views) = (folder.path().join("new"), [Fs::host(), Fs::host().remembering()]);
    assert!(views.iter().all(|view| !view.exists(&path)));
    fs::write(&path, "").unwrap();
    assert!(views[1].refreshed().exists(&path));
    assert_eq!(views.map(|view| view.exists(&path)), [true, false]);
}

/// Two thousand folders of two thousand entries each.
struct Crowded;

impl Tree for Crowded {
    fn symlink_metadata(&self, _: &Path) -> io::Result<Metadata> {
        Fs::host().metadata(Path::new("/"))
    }

    fn read_dir(&self, path: &Path) -> io::Result<Vec<Entry>> {
        let kind = if path == Path::new("/") { Kind::Folder } else { Kind::Special };
        Ok((0..2000).map(|number| Entry { name: number.to_string().into(), kind }).collect())
    }

    fn read_link(&self, _: &Path) -> io::Result<PathBuf> {
        Err(io::ErrorKind::InvalidInput.into())
    }

    fn open(&self, _: &Path) -> io::Result<File> {
        Err(io::ErrorKind::IsADirectory.into())
    }
}

#[test]
fn a_walk_stops_at_its_limit_of_entries() {
    let (_, failures) = Fs::from_tree(Crowded).walk(Path::new("/"), |_| true);
    assert!(failures[0].1.to_string().contains("the limit of 2000000 files and folders"), "{failures:?}");
}
