//! `probe headers`: whether a library's installed headers compile, and have what a source tree uses.

mod family;
mod uses;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result};
use hpcdoctor_model::text::{command_line, counted, listing};
use hpcdoctor_model::{EnvChange, Evidence, Finding, Fix, Report, Severity, Table};

use crate::child::Ran;
use crate::scratch::scratch_folder;
use crate::toolchain::{Compiler, Failure, Language, without_folder};
use crate::{Prober, distinct, row};
pub use family::Family;
use uses::Use;

/// What configure includes before the header that it tests.
const PRELUDE: &str = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <inttypes.h>\n\
    #include <stdint.h>\n#include <strings.h>\n#include <sys/types.h>\n#include <unistd.h>\n";
/// The compiler takes each name's test for a file of this name, and so says which ones failed.
const NAME_MARK: &str = "needs-";
const MOST_NAMES_SHOWN: usize = 6;

struct Examination<'a> {
    prober: &'a Prober,
    compiler: &'a Compiler,
    family: &'a Family,
    folder: &'a Path,
}

/// The headers that are there.
struct Installed<'a> {
    headers: Vec<&'a str>,
    /// What makes them compile; `None` if nothing known does.
    flags: Option<Vec<String>>,
}

pub fn probe(prober: &Prober, families: &[Family], tree: Option<&Path>) -> Result<Report> {
    let mut report = Report::default();
    let Some(compiler) = Compiler::find(&prober.scene, Language::C) else {
        report.leave_unchecked("headers", "there is no C compiler on PATH; load a compiler's module, or set CC");
        return Ok(report);
    };
    let folder = scratch_folder()?;
    for family in families {
        let (examination, title) =
            (Examination { prober, compiler: &compiler, family, folder: folder.path() }, &family.title);
        // Reading a tree and starting the compiler take about as long as each other.
        let (mut unread, mut uses) = (Report::default(), None);
        let usable = std::thread::scope(|threads| {
            threads.spawn(|| uses = tree.map(|tree| uses::in_tree(&prober.scene, tree, &family.prefixes, &mut unread)));
            examination.compile_each(&mut report)
        });
        report.absorb(unread);
        match (uses.transpose()?, usable?) {
            (_, None) => {}
            (None, Some(_)) => {
                report.leave_unchecked(format!("what a source needs of {title}"), "name its tree after `probe headers`")
            }
            (Some(_), Some(Installed { flags: None, .. })) => {
                report.leave_unchecked(format!("what the tree needs of {title}"), "the headers do not compile")
            }
            (Some(uses), Some(Installed { headers, flags: Some(flags) })) => {
                examination.check_names(&uses, &headers, &flags, &mut report)?
            }
        }
    }
    Ok(report)
}

impl<'a> Examination<'a> {
    /// `None` if the compiler finds none of them, or does not work.
    fn compile_each(&self, report: &mut Report) -> Result<Option<Installed<'a>>> {
        let Family { title, headers, .. } = self.family;
        let located = match self.locate()? {
            Ok(located) => located,
            Err(ran) => {
                report.absorb(Failure { stage: "compiling", ran }.explain(self.prober, "C"));
                return Ok(None);
            }
        };
        let absent = Vec::from_iter(headers.iter().zip(&located).filter(|(_, path)| path.is_none()).map(|(it, _)| it));
        if absent.len() == headers.len() {
            let why =
                format!("{} finds none of {}; name their folder with -I", self.compiler.name(), listing(headers, 4));
            report.leave_unchecked(format!("the {title} headers"), why);
            return Ok(None);
        }
        let present = Vec::from_iter(headers.iter().filter(|header| !absent.contains(header)).map(String::as_str));
        let mut broken = Vec::new();
        for header in &present {
            broken.extend(
                Some((*header, self.compile(&[header], "", &[])?)).filter(|(_, ran)| !ran.finished.succeeded()),
            );
        }
        let cure = self.fewest_flags(&present, &broken)?;
        let rows = headers.iter().zip(&located).map(|(header, path)| {
            let is_broken = broken.iter().any(|(name, _)| name == header);
            let state = if path.is_none() {
                "MISSING"
            } else if is_broken {
                "FAILS"
            } else {
                "compiles"
            };
            row([header, state, path.as_deref().unwrap_or_default()])
        });
        let heading = format!("{title} headers, with {}", self.compiler.name());
        report.tables.push(Table { title: heading, columns: Vec::new(), rows: rows.collect() });
        if !absent.is_empty() {
            let finding = self.finding("build/headers-incomplete", &[("missing", &listing(&absent, 4))]);
            let found = located.iter().flatten().map(|path| Evidence::about(path, format!("found: {path}")));
            report.add(finding.citing(found));
        } else if !broken.is_empty() {
            report.add(self.not_standalone(&broken, cure.as_deref()));
        }
        Ok(Some(Installed { headers: present, flags: cure }))
    }

    fn finding(&self, rule: &str, more: &[(&str, &str)]) -> Finding {
        let mut finding = self.prober.finding(rule, &[&[("family", &*self.family.title)], more].concat());
        finding.sources = distinct(self.family.sources.iter().cloned().chain(finding.sources));
        finding
    }

    fn invoke(&self, source: &str, flags: &[String], mode: &str) -> Result<Ran> {
        let file = self.folder.join("probe.c");
        std::fs::write(&file, source).with_context(|| format!("cannot write {}", file.display()))?;
        let mut command = self.compiler.command();
        command.args(flags).args(["-w", mode]).arg(file).arg("-o").arg(self.folder.join("probe.out"));
        Ok(without_folder(self.prober.run_tool(&mut command), self.folder))
    }

    fn compile(&self, headers: &[&str], body: &str, flags: &[String]) -> Result<Ran> {
        let includes: String = headers.iter().flat_map(|header| ["#include <", header, ">\n"]).collect();
        // Unlike `-fsyntax-only`, every compiler has this way of leaving the assembler out.
        self.invoke(&format!("{PRELUDE}{includes}{body}"), flags, "-S")
    }

    /// Each header's path. With `-MG` one that is missing is no error, and is listed as it was spelled.
    fn locate(&self) -> Result<Result<Vec<Option<String>>, Ran>> {
        let includes: String = self.family.headers.iter().flat_map(|header| ["#include <", header, ">\n"]).collect();
        let ran = self.invoke(&includes, &["-MG".into()], "-M")?;
        let listed = std::fs::read_to_string(self.folder.join("probe.out")).unwrap_or_default().replace("\\ ", "\0");
        let path_of = |header: &String| {
            let path = listed.split_whitespace().find(|path| path.ends_with(&format!("/{header}")));
            let in_cwd = || self.compile(&[], &format!("#if !__has_include(<{header}>)\n#error\n#endif\n"), &[]).ok();
            let is_in_cwd =
                || self.prober.scene.absolute(header).exists() && in_cwd().is_some_and(|it| it.finished.succeeded());
            path.map(|path| path.replace('\0', " ")).or_else(|| is_in_cwd().then(|| header.clone()))
        };
        Ok(if ran.finished.succeeded() { Ok(self.family.headers.iter().map(path_of).collect()) } else { Err(ran) })
    }

    /// The family's flags that it takes for every header to compile; `None` if all of them are not enough.
    fn fewest_flags(&self, present: &[&str], broken: &[(&str, Ran)]) -> Result<Option<Vec<String>>> {
        if broken.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let words =
            |flags: &[&String]| Vec::from_iter(flags.iter().flat_map(|it| it.split_whitespace()).map(String::from));
        let order = distinct(broken.iter().map(|(header, _)| *header).chain(present.iter().copied()));
        let works = |flags: &[&String]| {
            order
                .iter()
                .all(|header| self.compile(&[header], "", &words(flags)).is_ok_and(|ran| ran.finished.succeeded()))
        };
        let mut needed = Vec::from_iter(&self.family.flags);
        if needed.is_empty() || !works(&needed) {
            return Ok(None);
        }
        for flag in &self.family.flags {
            let fewer = Vec::from_iter(needed.iter().copied().filter(|other| *other != flag));
            if !fewer.is_empty() && works(&fewer) {
                needed = fewer;
            }
        }
        Ok(Some(words(&needed)))
    }

    fn not_standalone(&self, broken: &[(&str, Ran)], cure: Option<&[String]>) -> Finding {
        let names = listing(broken.iter().map(|(header, _)| header), 4);
        let values = [("headers", &*names), ("fixed_in", &self.family.fixed_in)];
        let errors = distinct(broken.iter().filter_map(|(_, ran)| self.first_error(ran)));
        let mut finding = self.finding("build/headers-do-not-compile", &values).citing(errors);
        finding.fixes.splice(0..0, cure.map(|flags| self.with_flags("give configure these flags", &[], flags)));
        finding
    }

    /// A fix that has been tried: `CPPFLAGS` with more flags before and after.
    fn with_flags(&self, summary: &str, first: &[String], last: &[String]) -> Fix {
        let old = self.prober.scene.env.get("CPPFLAGS").unwrap_or_default();
        let value = format!("{} {old} {}", command_line(first), command_line(last));
        Fix::environment(summary, vec![EnvChange::set("CPPFLAGS", value.trim())]).checked()
    }

    /// The header's line, labelled with the compiler's words.
    fn first_error(&self, ran: &Ran) -> Option<Evidence> {
        let message = ran.finished.stderr.lines().find(|line| line.contains("error"))?;
        let quote = || {
            let (place, words) = message.split_once(": ")?;
            let mut place = place.split(':');
            let (path, line) = (place.next()?, place.next()?.parse::<usize>().ok()?);
            let text = self.prober.scene.fs.read_text(&self.prober.scene.absolute(path)).ok()?;
            Some(Evidence::quote(path, line as u64, text.lines().nth(line.checked_sub(1)?)?.trim()).labelled(words))
        };
        quote().or_else(|| Some(Evidence::statement(message)))
    }

    /// Those of `names` that the headers do not declare, be it as functions, inline functions, constants or macros.
    fn undeclared<'n>(&self, names: &[&'n str], headers: &[&str], flags: &[String]) -> Result<Option<Vec<&'n str>>> {
        let (mut left, mut missing) = (names.to_vec(), Vec::new());
        // A compiler gives up after some errors, so it is asked until the rest passes.
        while !left.is_empty() {
            let test = |it: &&str| {
                format!("#ifndef {it}\n#line 1 \"{NAME_MARK}{it}.c\"\nvoid has_{it}(void) {{ (void){it}; }}\n#endif\n")
            };
            let ran = self.compile(headers, &left.iter().map(test).collect::<String>(), flags)?;
            if ran.finished.succeeded() {
                break;
            }
            let errors = ran.finished.stderr.lines().filter(|line| line.contains("error"));
            let failed: HashSet<&str> = errors.filter_map(|it| it.split_once(NAME_MARK)?.1.split('.').next()).collect();
            let count = missing.len();
            missing.extend(left.extract_if(.., |name| failed.contains(*name)));
            if missing.len() == count {
                return Ok(None);
            }
        }
        Ok(Some(missing))
    }

    fn check_names(
        &self,
        uses: &BTreeMap<String, Use>,
        headers: &[&str],
        flags: &[String],
        report: &mut Report,
    ) -> Result<()> {
        let (title, names) = (&self.family.title, Vec::from_iter(uses.keys().map(String::as_str)));
        // A header that is absent may be the one that has the name.
        let is_complete = headers.len() == self.family.headers.len();
        let Some(missing) = self.undeclared(&names, headers, flags)?.filter(|it| is_complete || it.is_empty()) else {
            report.leave_unchecked(format!("what the tree needs of {title}"), "the headers do not compile together");
            return Ok(());
        };
        let found = names.len() - missing.len();
        report
            .remarks
            .push(format!("The tree uses {} of {title}; the headers have {found}.", counted(names.len(), "name")));
        let (optional, needed): (Vec<&str>, Vec<&str>) = missing.iter().partition(|name| uses[**name].is_optional);
        if !optional.is_empty() {
            let names = listing(optional, MOST_NAMES_SHOWN);
            report.remarks.push(format!("They lack {names}, which it uses only under #if or in its tests."));
        }
        if needed.is_empty() {
            return Ok(());
        }
        let known = Vec::from_iter(self.family.names.iter().filter(|known| needed.contains(&&*known.name)));
        let mut finding = self.finding("build/headers-lack-name", &[("names", &listing(&needed, MOST_NAMES_SHOWN))]);
        finding.evidence.extend(needed.iter().map(|name| uses[*name].evidence.clone()));
        // A constant may come from a macro's expansion or a generated file.
        if known.is_empty() && !needed.iter().any(|name| uses[*name].is_call) {
            finding.severity = Severity::Warning;
        }
        if !known.is_empty() {
            finding.fixes = known.iter().map(|it| Fix::advice(format!("for {}, {}", it.name, it.remedy))).collect();
            finding.sources = distinct(known.iter().map(|it| it.source.clone()).chain(finding.sources));
        }
        let required = Vec::from_iter(names.iter().copied().filter(|name| !uses[*name].is_optional));
        finding.fixes.splice(0..0, self.other_copy(&required, headers, flags));
        report.add(finding);
        Ok(())
    }

    /// A fix with another installed copy of the headers that has all the names.
    fn other_copy(&self, names: &[&str], headers: &[&str], flags: &[String]) -> Option<Fix> {
        let scene = &self.prober.scene;
        let prefixes =
            ["CMAKE_PREFIX_PATH", "CONDA_PREFIX"].into_iter().flat_map(|name| scene.env.list(name)).map(Path::new);
        let of_libraries = scene.env.list("LD_LIBRARY_PATH").filter_map(|folder| Path::new(folder).parent());
        let folders = distinct(prefixes.chain(of_libraries).map(|prefix| scene.absolute(prefix).join("include")));
        let mut copies = folders.iter().filter(|folder| headers.iter().any(|it| scene.fs.exists(&folder.join(it))));
        copies.find_map(|folder| {
            let first = [format!("-I{}", folder.display())];
            let compiler = Compiler { flags: [&first[..], &self.compiler.flags].concat(), ..self.compiler.clone() };
            let missing = Examination { compiler: &compiler, ..*self }.undeclared(names, headers, flags).ok()??;
            missing
                .is_empty()
                .then(|| self.with_flags("use the other copy of the headers, which has it", &first, flags))
        })
    }
}
