//! Profilers against the ROCm and the OpenMP runtime that they will meet.

use std::path::{Path, PathBuf};

use hpcdoctor_inspect::Depth;
use hpcdoctor_model::text::plain;
use hpcdoctor_model::{Evidence, Fact, Finding, Report, Version};
use hpcdoctor_stack::rocm_of;

use super::program::{Program, inspection};
use super::survey::{Survey, setting};

/// The variables through which a tool's library gets into a process.
const TOOL_VARIABLES: [&str; 5] =
    ["HSA_TOOLS_LIB", "ROCP_TOOL_LIB", "ROCP_TOOL_LIBRARIES", "OMP_TOOL_LIBRARIES", "LD_PRELOAD"];
const TOOL_NAMES: [&str; 4] = ["omnitrace", "omniperf", "rocprof", "roctracer"];
/// Omnitrace's command, under its old name and its new one. It is built for one minor release of ROCm.
const OMNITRACE_COMMANDS: [&str; 2] = ["omnitrace-run", "rocprof-sys-run"];
const MOST_COMMAND_BYTES: u64 = 64 << 20;

pub(super) fn check(survey: &Survey, report: &mut Report) {
    report.findings.extend(profiler_against_rocm(survey).into_iter().chain(missing_ompt_tool(survey)));
}

fn is_tool(path: &Path) -> bool {
    path.file_name().is_some_and(|name| TOOL_NAMES.iter().any(|tool| name.to_string_lossy().contains(tool)))
}

fn profiler_against_rocm(survey: &Survey) -> Option<Finding> {
    let (scene, rocm) = (survey.scene, survey.facts.first("rocm").filter(|_| survey.files().is_some())?);
    let named = TOOL_VARIABLES.iter().filter_map(|name| scene.env.get(name)).flat_map(|list| list.split([':', ' ']));
    let in_launch = scene.launcher.iter().map(String::as_str).filter(|word| is_tool(Path::new(word)));
    let at_hand = OMNITRACE_COMMANDS.into_iter().filter(|_| survey.program.is_none());
    let commands = in_launch.chain(at_hand).filter_map(|word| scene.which(word));
    let mut tools = named.map(PathBuf::from).filter(|path| path.is_absolute() && is_tool(path)).chain(commands);
    let is_other = |built: &String| {
        let fields = if built.contains('.') && rocm.contains('.') { 2 } else { 1 };
        !built.split('.').take(fields).eq(rocm.split('.').take(fields))
    };
    let (tool, built) =
        tools.find_map(|tool| rocm_of_tool(survey, &tool).filter(is_other).map(|built| (tool, built)))?;
    let mut finding =
        survey.finding("tool/profiler-rocm", &[("tool", tool.to_str()), ("built", Some(&built))], &["rocm"]);
    finding.evidence.insert(0, Evidence::about(&tool, format!("{} is built for ROCm {built}", tool.display())));
    Some(finding)
}

fn rocm_of_tool(survey: &Survey, tool: &Path) -> Option<String> {
    let scene = survey.scene;
    let real = scene.fs.canonicalize(tool).ok()?;
    let in_banner = || {
        let bin = real.parent()?.with_file_name("bin");
        let is_omnitrace = ["omnitrace", "rocprof-sys"]
            .iter()
            .any(|name| real.file_name().is_some_and(|it| it.to_string_lossy().contains(name)));
        let mut commands = OMNITRACE_COMMANDS.iter().filter(|_| is_omnitrace).map(|command| bin.join(command));
        banner_release(&commands.find_map(|path| scene.fs.read(&path, MOST_COMMAND_BYTES).ok())?)
    };
    let as_linked =
        || inspection(scene, &real, &*scene.loader.file(&real).ok()?, Depth::Quick)?.provenance.rocm.clone()?.version;
    in_banner().or_else(|| rocm_of(&scene.fs, &real).version).or_else(as_linked)
}

/// The 5.3 of the string `v5.3.x`, which Omnitrace's `--version` prints.
fn banner_release(bytes: &[u8]) -> Option<String> {
    memchr::memmem::find_iter(bytes, b".x\0").find_map(|end| {
        let start = bytes[..end].iter().rposition(|byte| !byte.is_ascii_digit() && *byte != b'.')?;
        let release = str::from_utf8(&bytes[start + 1..end]).ok()?;
        (bytes[start] == b'v' && release.matches('.').count() == 1)
            .then(|| Version::parse(release))?
            .map(|it| it.to_string())
    })
}

/// The runtime says nothing when it cannot open a tool.
fn missing_ompt_tool(survey: &Survey) -> Option<Finding> {
    let (fs, list) =
        (survey.files()?, survey.facts.first("ompt_tool").and(survey.scene.env.get("OMP_TOOL_LIBRARIES"))?);
    let is_missing = |path: &str| path.starts_with('/') && !fs.exists(Path::new(path));
    list.split(':').all(is_missing).then(|| survey.finding("tool/ompt-tool-missing", &[], &["env.OMP_TOOL_LIBRARIES"]))
}

impl Survey<'_> {
    pub(super) fn add_tools(&mut self) {
        let env = &self.scene.env;
        for fact in ["ompt_tool", "omnitrace_ompt"] {
            self.facts.insert(fact, Fact::Absent);
        }
        if env.get("OMP_TOOL").is_some_and(|value| value.eq_ignore_ascii_case("disabled")) {
            return;
        }
        if let Some((name, how)) = self.omnitrace_ompt() {
            self.facts.set("omnitrace_ompt", name);
            self.facts.set("ompt_tool", "Omnitrace");
            return ["omnitrace_ompt", "ompt_tool"].iter().for_each(|fact| self.facts.cite(fact, how.clone()));
        }
        // Omnitrace names itself as the tool even when its OMPT support is off.
        let is_idle = |path: &str| path.contains("libomnitrace") || path.contains("librocprof-sys");
        let preloaded = self.program.into_iter().flat_map(Program::libraries).find(|it| {
            it.via == hpcdoctor_elf::Via::Preload
                && !is_idle(it.soname())
                && !it.elf.defines("omp_get_num_threads")
                && it.elf.defines("ompt_start_tool")
        });
        if let Some(tool) = env.list("OMP_TOOL_LIBRARIES").find(|path| !is_idle(path)) {
            self.know("ompt_tool", tool, setting("OMP_TOOL_LIBRARIES", tool).text);
        } else if let Some(tool) = preloaded {
            self.know(
                "ompt_tool",
                tool.soname(),
                format!("{} is preloaded, and defines ompt_start_tool", tool.path.display()),
            );
        }
    }

    /// The name of the setting, if it is on. A variable outranks the configuration file.
    fn omnitrace_ompt(&self) -> Option<(String, Evidence)> {
        let env = &self.scene.env;
        let is_on = |value: &str| ["1", "on", "true", "yes", "y", "t"].contains(&value.trim().to_lowercase().as_str());
        [("OMNITRACE", ".omnitrace.cfg"), ("ROCPROFSYS", ".rocprof-sys.cfg")].into_iter().find_map(|(prefix, file)| {
            let name = format!("{prefix}_USE_OMPT");
            if let Some(value) = env.get(&name) {
                return is_on(value).then(|| (name.clone(), setting(&name, value)));
            }
            // A file in the home folder says nothing unless the tool is in use.
            let is_in_use = TOOL_VARIABLES
                .iter()
                .filter_map(|it| env.get(it))
                .chain(self.scene.launcher.iter().map(String::as_str))
                .any(|text| text.contains(file.trim_start_matches('.').trim_end_matches(".cfg")));
            let at_home = || Some(Path::new(env.get("HOME").filter(|_| is_in_use)?).join(file));
            let path =
                env.get(&format!("{prefix}_CONFIG_FILE")).map(|path| self.scene.absolute(path)).or_else(at_home)?;
            let text = plain(&self.files()?.read(&path, hpcdoctor_fs::MOST_TEXT_BYTES).ok()?);
            let value_in = |line: &'_ str| {
                Some(line.split('#').next()?.trim().strip_prefix(&name)?.trim_start().strip_prefix('=')?.to_owned())
            };
            let (value, line, number) =
                text.lines().zip(1..).filter_map(|(line, number)| Some((value_in(line)?, line, number))).last()?;
            is_on(&value).then(|| (name.clone(), Evidence::quote(&path, number, line)))
        })
    }

    /// Of several runtimes, the first gets the program's calls.
    pub(super) fn add_openmp(&mut self, program: &Program) {
        let runtimes =
            || program.inspected().filter_map(|(loaded, found)| Some((loaded, found.provenance.openmp.as_ref()?)));
        let found = runtimes().find(|(_, runtime)| runtime.ompt.is_some()).or_else(|| runtimes().next());
        let Some((file, runtime)) = found else { return self.facts.insert("openmp_runtime", Fact::Absent) };
        self.know(
            "openmp_runtime",
            runtime.name,
            format!("{} uses the OpenMP runtime {}", program.name(), runtime.soname),
        );
        let has_ompt = runtime.ompt.map(|has| vec![if has { "yes" } else { "no" }.to_owned()]);
        self.facts.insert(
            "openmp_ompt",
            has_ompt.map_or_else(|| Fact::Unknown(format!("{} is not in sight", runtime.soname)), Fact::Known),
        );
        if runtime.ompt == Some(false) && self.facts.first("ompt_tool").is_some() {
            self.facts.cite(
                "openmp_ompt",
                Evidence::about(&file.path, format!("{} has no ompt_start_tool", file.path.display())),
            );
            let llvms = ["libomp.so.5", "libomp.so"]
                .iter()
                .find_map(|name| program.would_open(program.process.program(), name));
            self.facts.insert("llvm_openmp", llvms.map(|path| vec![path.display().to_string()]).into());
        }
    }
}
