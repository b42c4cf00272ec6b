//! What has to be loaded before a module can be.

use foldhash::HashMap;

use super::{Effect, Hierarchy, ModuleId, Way};

/// Hierarchies are three or four deep.
const MOST_LEVELS: usize = 6;

impl Hierarchy {
    /// What to load before `id` can be, by each way to its folder. The shortest, and then the defaults, come first.
    pub(crate) fn routes(&self, id: ModuleId) -> Vec<Vec<ModuleId>> {
        let mut routes = self.routes_within(id, MOST_LEVELS, &mut HashMap::default());
        routes.sort_by_cached_key(|route| self.preference(route));
        routes
    }

    /// Lower is better.
    pub(crate) fn preference(&self, route: &[ModuleId]) -> impl Ord + use<'_> {
        let newest_first: Vec<_> = route.iter().map(|id| std::cmp::Reverse(self.version_order(*id))).collect();
        (route.len(), route.iter().filter(|id| !self.is_default(**id)).count(), newest_first)
    }

    fn routes_within(
        &self,
        id: ModuleId,
        levels: usize,
        best: &mut HashMap<ModuleId, Option<Vec<ModuleId>>>,
    ) -> Vec<Vec<ModuleId>> {
        let needs = self.module(id).effects().filter_map(|effect| match effect {
            Effect::Needs(any) => Some(any.split('\t').flat_map(|name| self.matching(name)).collect::<Vec<_>>()),
            _ => None,
        });
        let needs: Way = needs.filter(|any| !any.is_empty()).collect();
        let ways = if self.is_visible(id) { &[Way::new()][..] } else { self.ways(id).unwrap_or_default() };
        let mut route_of = |way: &Way| {
            let mut route = Vec::new();
            for any in way.iter().skip(1).chain(way.first()).chain(&needs) {
                if any.iter().any(|id| self.loaded().contains(id) || route.contains(id)) {
                    continue;
                }
                let mut through = |id: &ModuleId| {
                    if !best.contains_key(id) {
                        // Until it is known, it leads nowhere, so that a circle ends.
                        best.insert(*id, None);
                        let before = self.routes_within(*id, levels.checked_sub(1)?, best);
                        let shortest = before.into_iter().min_by_key(|route| self.preference(route));
                        best.insert(*id, shortest.map(|route| [route, vec![*id]].concat()));
                    }
                    best[id].clone()
                };
                let steps = any.iter().filter_map(&mut through).min_by_key(|route| self.preference(route))?;
                route.extend(steps.into_iter().filter(|step| !route.contains(step)).collect::<Vec<_>>());
            }
            Some(route)
        };
        ways.iter().filter_map(&mut route_of).collect()
    }
}
