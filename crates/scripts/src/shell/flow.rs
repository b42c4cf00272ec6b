//! Lists, conditions and loops. Where a condition cannot be decided, both ways are followed.

use std::rc::Rc;

use brush_parser::SourceSpan;
use brush_parser::ast::{
    AndOr, AndOrList, CaseClauseCommand, CaseItem, CaseItemPostAction, Command, CompoundCommand, CompoundList,
    CompoundListItem, ElseClause, ForClauseCommand, Pipeline, Program, SeparatorOperator,
};

use super::parse::parse;
use super::state::{Flow, Function, State};
use super::{MOST_STEPS, Shell};
use crate::source::{Place, Source};
use crate::unknown::may_split;

/// A loop that goes on for longer is treated like one whose end is not known.
const MOST_ROUNDS: usize = 1000;
/// The same for a nest of loops that has taken so many steps, which leaves some for the lines after it.
const MOST_STEPS_IN_LOOPS: usize = MOST_STEPS / 5;
/// The same for a loop that may have been left in so many rounds, as one that polls may.
const MOST_UNSURE_ROUNDS: usize = 16;

impl Shell<'_> {
    /// Follows the script under study to its end.
    pub fn run_script(&mut self, script: &Rc<Source>) {
        self.check_text(script);
        let mut options = script.line(1).strip_prefix("#!").unwrap_or_default().split_whitespace();
        self.state.options.errexit = options.any(|it| it.starts_with('-') && !it.starts_with("--") && it.contains('e'));
        for item in script.parsed.program.complete_commands.iter().flat_map(|list| &list.0) {
            self.run_item(item);
            if self.state.flow == Flow::Normal {
                continue;
            }
            // Past a guard such as `[ -f input ] || exit`, the user still wants to know about the rest.
            let is_guard = !item.0.additional.is_empty() || !matches!(item.0.first.seq[..], [Command::Simple(_)]);
            if !is_guard || !self.spend(1) {
                return;
            }
            if self.undecided == 0 {
                self.trace.report.remarks.push(format!("As things stand, the script stops at {}.", self.here));
            }
            self.undecided += 1;
            self.state.flow = Flow::Normal;
        }
    }

    pub(super) fn run_program(&mut self, program: &Program) {
        program.complete_commands.iter().for_each(|list| self.run_list(list));
    }

    /// Follows the commands in a string, as for `eval` and `bash -c`.
    pub(super) fn run_text(&mut self, text: &str) {
        if !self.spend(1) {
            return;
        }
        let parsed = parse(text);
        self.spend(parsed.effort / 64);
        self.descend(None, |shell| shell.run_program(&parsed.program));
        if !parsed.problems.is_empty() {
            self.print_unknown("a quoted command cannot be parsed");
            self.hide("a quoted command cannot be parsed");
        }
    }

    pub(super) fn run_file(&mut self, source: &Rc<Source>) {
        self.descend(Some(source.clone()), |shell| {
            shell.check_text(source);
            shell.run_program(&source.parsed.program);
        });
        if source.parsed.problems.iter().any(|problem| problem.ends_at.is_some()) {
            self.hide(&format!("{} cannot be parsed", source.name));
        }
    }

    fn check_text(&mut self, source: &Rc<Source>) {
        crate::judge::text::check_file(self.context, source, self.caller.clone(), self.may_not_run(), &mut self.trace);
    }

    fn run_list(&mut self, list: &CompoundList) {
        for item in &list.0 {
            if self.state.flow == Flow::Normal {
                self.run_item(item);
            }
        }
    }

    fn run_item(&mut self, CompoundListItem(list, separator): &CompoundListItem) {
        match separator {
            SeparatorOperator::Sequence => self.run_and_or(list),
            SeparatorOperator::Async => {
                self.in_child(|shell| shell.run_and_or(list));
                self.state.status = Some(0);
            }
        }
    }

    fn run_and_or(&mut self, list: &AndOrList) {
        let mut handled = self.trace.notices.len()..self.trace.notices.len();
        self.tested(!list.additional.is_empty(), |shell| shell.run_pipeline(&list.first));
        for (next, count) in list.additional.iter().zip(1..) {
            let (AndOr::And(pipeline) | AndOr::Or(pipeline)) = next;
            let on_success = matches!(next, AndOr::And(_));
            if self.state.flow != Flow::Normal {
                return;
            }
            if !on_success {
                handled.end = self.trace.notices.len();
            }
            let run =
                |shell: &mut Self| shell.tested(count < list.additional.len(), |shell| shell.run_pipeline(pipeline));
            match self.succeeded() {
                Some(succeeded) if succeeded == on_success => run(self),
                Some(_) => {}
                None => self.either(run, |shell| shell.state.status = Some(on_success.into())),
            }
        }
        self.forgive(handled);
    }

    fn tested(&mut self, is_tested: bool, act: impl FnOnce(&mut Self)) {
        self.tests += usize::from(is_tested);
        act(self);
        self.tests -= usize::from(is_tested);
    }

    /// A failure that the script tests for, and goes on from, is no fault.
    fn forgive(&mut self, notices: std::ops::Range<usize>) {
        if self.state.flow != Flow::Exit {
            self.trace.notices[notices].iter_mut().for_each(|notice| notice.is_handled |= notice.can_be_handled);
        }
    }

    fn succeeded(&self) -> Option<bool> {
        self.state.status.map(|status| status == 0)
    }

    pub(super) fn conclude(&mut self, truth: Option<bool>) {
        self.state.status = truth.map(|holds| (!holds).into());
    }

    fn run_pipeline(&mut self, pipeline: &Pipeline) {
        match &pipeline.seq[..] {
            [] => {}
            [only] => self.tested(pipeline.bang, |shell| shell.run_command(only, None)),
            [earlier @ .., last] => {
                let (mut piped, mut failure) = (None, Some(0));
                for command in earlier {
                    piped = Some(self.capture(|shell| shell.in_child(|shell| shell.run_command(command, piped))));
                    failure = if self.state.status == Some(0) { failure } else { self.state.status };
                }
                self.in_child(|shell| shell.run_command(last, piped));
                if self.state.options.pipefail && self.state.status == Some(0) {
                    self.state.status = failure;
                }
            }
        }
        if pipeline.bang {
            self.conclude(self.succeeded().map(|succeeded| !succeeded));
        }
    }

    fn run_command(&mut self, command: &Command, input: Option<String>) {
        if !self.spend(1) {
            return;
        }
        match command {
            Command::Simple(simple) => self.run_simple(simple, input),
            Command::Compound(compound, redirects) => {
                let redirects = redirects.iter().flat_map(|list| &list.0).collect();
                self.redirected(redirects, input, |shell, _| shell.run_compound(compound));
            }
            Command::Function(definition) => {
                let function = Function { body: definition.body.clone(), source: self.file.clone() };
                Rc::make_mut(&mut self.state.functions).insert(definition.fname.value.clone(), Some(function.into()));
                self.state.status = Some(0);
            }
            Command::ExtendedTest(test, _) => {
                self.arrive(&test.loc, &test.loc);
                let truth = self.extended_test(&test.expr);
                self.conclude(truth);
            }
        }
    }

    /// Makes the lines from `first` to `last` the current place.
    pub(super) fn arrive(&mut self, first: &SourceSpan, last: &SourceSpan) {
        if let Some(source) = &self.file {
            let lines = first.start.line..last.end.line.max(first.start.line) + 1;
            self.here = Rc::new(Place { source: source.clone(), lines, caller: self.caller.clone() });
        }
    }

    pub(super) fn run_compound(&mut self, compound: &CompoundCommand) {
        match compound {
            CompoundCommand::BraceGroup(group) => self.run_list(&group.list),
            CompoundCommand::Subshell(subshell) => self.in_child(|shell| shell.run_list(&subshell.list)),
            CompoundCommand::Coprocess(process) => self.in_child(|shell| shell.run_command(&process.body, None)),
            CompoundCommand::Arithmetic(command) => {
                self.arrive(&command.loc, &command.loc);
                let truth = self.arithmetic(&command.expr.value).ok().map(|number| number != 0);
                self.conclude(truth);
            }
            CompoundCommand::IfClause(clause) => {
                self.run_if(&clause.condition, &clause.then, clause.elses.as_deref().unwrap_or_default());
            }
            CompoundCommand::CaseClause(clause) => self.run_case(clause),
            CompoundCommand::ForClause(clause) => self.run_for(clause),
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                let goes_on_after = matches!(compound, CompoundCommand::WhileClause(_));
                self.repeat(&clause.1.list, |shell| {
                    shell.tested(true, |shell| shell.run_list(&clause.0));
                    shell.succeeded().map(|succeeded| succeeded == goes_on_after)
                });
            }
            CompoundCommand::ArithmeticForClause(clause) => {
                self.arrive(&clause.loc, &clause.loc);
                let mut advance = &clause.initializer;
                self.repeat(&clause.body.list, |shell| {
                    if let Some(expression) = std::mem::replace(&mut advance, &clause.updater) {
                        _ = shell.arithmetic(&expression.value);
                    }
                    let condition = clause.condition.as_ref().filter(|test| !test.value.trim().is_empty());
                    condition.map_or(Some(true), |test| shell.arithmetic(&test.value).ok().map(|number| number != 0))
                });
            }
        }
    }

    fn run_if(&mut self, condition: &CompoundList, then: &CompoundList, elses: &[ElseClause]) {
        let before = self.trace.notices.len();
        self.tested(true, |shell| shell.run_list(condition));
        let tested = before..self.trace.notices.len();
        if self.state.flow != Flow::Normal {
            return;
        }
        let otherwise = |shell: &mut Self| match elses.split_first() {
            Some((ElseClause { condition: Some(condition), body }, rest)) => shell.run_if(condition, body, rest),
            Some((ElseClause { condition: None, body }, _)) => shell.run_list(body),
            None => shell.state.status = Some(0),
        };
        self.choose(self.succeeded(), |shell| shell.run_list(then), otherwise);
        self.forgive(tested);
    }

    fn run_case(&mut self, clause: &CaseClauseCommand) {
        if let Some(span) = &clause.value.loc {
            self.arrive(span, span);
        }
        let subject = self.expand_text(&clause.value.value);
        self.state.status = Some(0);
        self.run_cases(&subject, &clause.cases);
    }

    fn run_cases(&mut self, subject: &str, cases: &[CaseItem]) {
        let Some((case, rest)) = cases.split_first().filter(|_| self.spend(1)) else { return };
        let matches: Vec<_> = case.patterns.iter().map(|pattern| self.matches(subject, &pattern.value)).collect();
        let truth = matches.into_iter().fold(Some(false), super::condition::or);
        let run_body = |shell: &mut Self| {
            for (index, case) in cases.iter().enumerate() {
                case.cmd.iter().for_each(|list| shell.run_list(list));
                match case.post_action {
                    CaseItemPostAction::UnconditionallyExecuteNextCaseItem => {}
                    CaseItemPostAction::ContinueEvaluatingCases => {
                        return shell.run_cases(subject, &cases[index + 1..]);
                    }
                    CaseItemPostAction::ExitCase => return,
                }
            }
        };
        self.choose(truth, run_body, |shell| shell.run_cases(subject, rest));
    }

    fn run_for(&mut self, clause: &ForClauseCommand) {
        self.arrive(&clause.loc, &clause.loc);
        let values: Vec<String> = match &clause.values {
            // `select`, which is parsed as `for`.
            _ if self.here.source.line(self.here.lines.start).trim_start().starts_with("select ") => {
                vec![self.unknown("what `select` reads is not known")]
            }
            Some(words) => words.iter().flat_map(|word| self.expand(&word.value)).collect(),
            None => self.state.arguments.to_vec(),
        };
        let mut values = values.into_iter();
        // A value that may be several is followed as such, and takes the later ones with it.
        let mut unsure = None;
        self.repeat(&clause.body.list, |shell| {
            let Some(value) = unsure.clone().or_else(|| values.next()) else { return Some(false) };
            if may_split(&value) {
                unsure = if values.len() == 0 { Some(value.clone()) } else { crate::unknown::hole_in(&value) };
            }
            shell.set(&clause.variable_name, unsure.clone().unwrap_or(value));
            unsure.is_none().then_some(true)
        });
    }

    fn repeat(&mut self, body: &CompoundList, mut goes_on: impl FnMut(&mut Self) -> Option<bool>) {
        let mark = self.escaped.len();
        let round = |shell: &mut Self| {
            let mark = shell.escaped.len();
            shell.run_list(body);
            shell.settle(mark, |flow| if flow == Flow::Continue(1) { Flow::Normal } else { flow });
        };
        let is_outermost = self.loops_began_at.is_none();
        let most_work = *self.loops_began_at.get_or_insert(self.trace.work) + MOST_STEPS_IN_LOOPS;
        let start = self.here.clone();
        self.loops += 1;
        for count in 0.. {
            if self.state.flow != Flow::Normal {
                break;
            }
            let is_long = count >= MOST_ROUNDS
                || count > 0 && self.trace.work > most_work
                || self.escaped.len() >= mark + MOST_UNSURE_ROUNDS;
            match goes_on(self) {
                Some(false) => break,
                Some(true) if !is_long => round(self),
                truth => {
                    if truth.is_some() {
                        let why = format!("a loop is too long to follow to its end ({start})");
                        self.trace.leave_unchecked("the later rounds of a loop".into(), why.clone());
                        let hole = self.reasons.any(why);
                        self.files_mut().writer.get_or_insert(hole);
                    }
                    // What one more round changes is unknown in the next, and so after the loop.
                    for _ in 0..2 {
                        let once_more = |shell: &mut Self| {
                            round(shell);
                            if shell.state.flow == Flow::Normal {
                                goes_on(shell);
                            }
                        };
                        self.either(once_more, |_| {});
                    }
                    break;
                }
            }
        }
        self.loops -= 1;
        self.loops_began_at.take_if(|_| is_outermost);
        self.state.status = None;
        self.settle(mark, |flow| match flow {
            Flow::Break(1) => Flow::Normal,
            Flow::Break(levels) => Flow::Break(levels - 1),
            Flow::Continue(levels) => Flow::Continue(levels.max(2) - 1),
            other => other,
        });
    }

    fn choose(&mut self, truth: Option<bool>, yes: impl FnOnce(&mut Self), no: impl FnOnce(&mut Self)) {
        match truth {
            Some(true) => yes(self),
            Some(false) => no(self),
            None => self.either(yes, no),
        }
    }

    fn either(&mut self, one: impl FnOnce(&mut Self), other: impl FnOnce(&mut Self)) {
        let (before, here) = (self.fork(), self.here.clone());
        self.undecided += 1;
        one(self);
        let first = std::mem::replace(&mut self.state, before);
        other(self);
        self.undecided -= 1;
        self.here = here;
        self.join(first);
    }

    /// Lets another path meet this one, or keeps it until they do.
    fn join(&mut self, mut other: State) {
        if self.state.flow == Flow::Exit || other.flow == Flow::Normal {
            std::mem::swap(&mut self.state, &mut other);
        }
        if other.flow == self.state.flow {
            let hole = self.unknown("it depends on a condition that is decided when the job runs");
            let files = if Rc::ptr_eq(&self.state.files, &other.files) { 0 } else { other.files.count() };
            self.state.merge(other, &hole);
            self.spend(files);
        } else if other.flow != Flow::Exit {
            self.escaped.push(other);
        }
        self.spend(2 + self.state.variables.len() / 100);
    }

    /// Ends a loop, function or child. `land` says where each way of leaving it leads.
    pub(super) fn settle(&mut self, mark: usize, land: impl Fn(Flow) -> Flow) {
        self.state.flow = land(self.state.flow);
        for mut other in self.escaped.split_off(mark.min(self.escaped.len())) {
            other.flow = land(other.flow);
            self.join(other);
        }
    }

    /// Follows a function or sourced file, from which `return` comes back.
    pub(super) fn returning(&mut self, arguments: Option<&[String]>, act: impl FnOnce(&mut Self)) {
        let outer = arguments.map(|new| std::mem::replace(&mut self.state.arguments, new.to_vec().into()));
        let (mark, loops) = (self.escaped.len(), std::mem::take(&mut self.loops));
        self.returns += 1;
        act(self);
        self.returns -= 1;
        self.loops = loops;
        self.settle(mark, |flow| if flow == Flow::Exit { flow } else { Flow::Normal });
        if let Some(outer) = outer {
            self.state.arguments = outer;
        }
    }
}
