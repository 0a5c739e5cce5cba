//! Fuzzes the readers of archives and packs, and the layout of what they hold.

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use crate::rules::helm::{chart::Chart, repeatable};
use crate::rules::remote::{
    archive::{unpack, unpack_chart},
    git::{Id, checkout},
    layout::{Layout, of_tree},
    tree::{MAX_UNPACKED, Tree, normalize},
};

/// The input is a tar. Its checksums are set here, or no change to a header would get past them.
pub fn check_tar(input: &[u8]) -> bool {
    let mut tar = input.to_vec();
    for block in tar.as_chunks_mut::<512>().0.iter_mut().filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        *block = *header.as_bytes();
    }
    unpack(&tar).is_ok_and(|tree| check_layout(&tree))
}

/// The input is a commit's id in hexadecimal, and then a pack without its checksum.
pub fn check_pack(input: &[u8]) -> bool {
    let Some((commit, body)) = input.split_at_checked(40) else { return false };
    let pack = [body, digest(&SHA1_FOR_LEGACY_USE_ONLY, body).as_ref()].concat();
    Id::parse(commit).is_some_and(|commit| checkout(&pack, commit).is_ok_and(|tree| check_layout(&tree)))
}

fn check_layout(tree: &Tree) -> bool {
    let paths: Vec<String> = match of_tree(tree, None) {
        Err(_) => return false,
        Ok(Layout::Manifests(files)) => files.into_keys().collect(),
        Ok(Layout::Chart(chart)) => {
            check_chart(&chart);
            unpack_chart(&chart, &mut { MAX_UNPACKED }).unwrap_or_default().into_keys().collect()
        }
        Ok(Layout::Kustomization(build)) => {
            let written: Vec<_> = build.files.keys().chain(build.links.keys()).collect();
            let is_below_a_link = |path: &&String| build.links.keys().any(|link| path.starts_with(&format!("{link}/")));
            assert!(!written.iter().any(is_below_a_link), "nothing is written through a link");
            written.into_iter().chain(build.links.values()).cloned().collect()
        }
    };
    assert!(paths.iter().all(|path| normalize("", path).as_ref() == Some(path)), "every path stays in the tree");
    true
}

fn check_chart(archive: &[u8]) {
    let Ok(chart) = Chart::read(archive.into()) else { return };
    if let Ok(Some(rewritten)) = repeatable::chart(archive) {
        let rewritten = Chart::read(rewritten).expect("a chart is still one with its random values fixed");
        assert_eq!(rewritten.crd_files().len(), chart.crd_files().len());
    }
}
