//! Takes a search through the members of an archive.

use std::{
    io::{BufRead, BufReader, Read},
    path::Path,
};

use fs_err as fs;
use object::{ReadCache, read::archive::ArchiveFile};
use zip::CompressionMethod;

use super::contents::{Item, Search};
use crate::Result;

const METHODS: [CompressionMethod; 2] = [CompressionMethod::Stored, CompressionMethod::Deflated];

impl Search {
    pub(super) fn zip(&mut self, item: Item<'_>, path: &Path) -> Result<()> {
        let file = BufReader::new(fs::File::open(path)?);
        let mut zip = zip::ZipArchive::new(file).map_err(|error| item.damaged(error))?;
        if zip.has_duplicate_names() {
            let what = "a zip with several members of one name, of which only the last is read";
            self.leave_unknown(item, &format!("is {what}; unpack the others"));
        }
        let mut members = Vec::new();
        for index in 0..zip.len() {
            let member = zip.by_index_raw(index).map_err(|error| item.damaged(error))?;
            self.spend(item, member.size())?;
            let name = item.name_of(&String::from_utf8_lossy(member.name_raw()));
            let is_readable = !member.encrypted() && METHODS.contains(&member.compression());
            members.push((name, member.size(), is_readable));
        }
        for (index, (name, size, is_readable)) in members.iter().enumerate() {
            let item = item.member(name, *size);
            let outcome = if *is_readable {
                let member = zip.by_index(index).map_err(|error| item.damaged(error));
                member.and_then(|mut member| self.visit(item, &mut member))
            } else {
                let what = "encrypted, or compressed by another method than deflate";
                self.unread(item, what, "unpack it first")
            };
            self.survive(outcome)?;
        }
        Ok(())
    }

    /// Several may have been joined, each with its end mark.
    pub(super) fn tar(&mut self, item: Item<'_>, file: &mut dyn Read) -> Result<()> {
        let mut file = BufReader::new(file);
        loop {
            self.tar_members(item, &mut file)?;
            // Two empty blocks end an archive, of which one has been read.
            if !self.skip_zeros(item, &mut file)? {
                return Err(item.damaged("it has no end mark"));
            }
            if file.fill_buf().map_err(|error| item.damaged(error))?.is_empty() {
                return Ok(());
            }
        }
    }

    fn tar_members(&mut self, item: Item<'_>, file: &mut dyn Read) -> Result<()> {
        for member in tar::Archive::new(file).entries().map_err(|error| item.damaged(error))? {
            let mut member = member.map_err(|error| item.damaged(error))?;
            let (name, size) =
                (item.name_of(&String::from_utf8_lossy(&member.path_bytes())), member.size());
            self.spend(item, size)?;
            if size > 0 || member.header().entry_type().is_file() {
                let outcome = self.visit(item.member(&name, size), &mut member);
                self.survive(outcome)?;
            }
        }
        Ok(())
    }

    /// Returns whether there were any.
    fn skip_zeros(&mut self, item: Item<'_>, file: &mut impl BufRead) -> Result<bool> {
        let mut has_any = false;
        loop {
            let bytes = file.fill_buf().map_err(|error| item.damaged(error))?;
            let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
            if zeros == 0 {
                return Ok(has_any);
            }
            self.spend(item, zeros as u64)?;
            file.consume(zeros);
            has_any = true;
        }
    }

    pub(super) fn thin(&mut self, item: Item<'_>) -> Result<()> {
        let file = ReadCache::new(fs::File::open(item.name)?);
        for member in ArchiveFile::parse(&file).map_err(|error| item.damaged(error))?.members() {
            let name = member.map_err(|error| item.damaged(error))?.name();
            let path = item.name.with_file_name("").join(&*String::from_utf8_lossy(name));
            let outcome = self.file_on_disk(&path, item.depth + 1);
            self.survive(outcome)?;
        }
        Ok(())
    }
}
