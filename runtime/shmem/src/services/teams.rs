//! Making, asking about and destroying teams and contexts.

use crate::abi::{ContextId, TeamConfig, TeamId, *};
use crate::locked;
use crate::pe::Pe;
use crate::team::Member;
use parweave::{Messenger, Team};
use std::ffi::{c_int, c_long};

impl Pe {
    #[inline(always)]
    fn member(&self, team: TeamId) -> &Member {
        if team == TeamId::WORLD {
            return &self.teams.world;
        }
        self.teams.members.get(team.0).unwrap_or_else(|| match team {
            TeamId::INVALID => self.refuse(format_args!("the team is SHMEM_TEAM_INVALID")),
            _ => self.refuse(format_args!("the team has been destroyed, or was never made")),
        })
    }

    /// The part of a team that any thread may use at any time.
    #[inline(always)]
    pub fn roster(&self, team: TeamId) -> &Messenger {
        &self.member(team).team
    }

    /// Makes collective calls on a team.
    #[inline(always)]
    pub fn on_team<R>(&self, team: TeamId, calls: impl FnOnce(&Team) -> R) -> R {
        let member = self.member(team);
        let _turn = self.has_threads().then(|| locked(&member.turn));
        calls(&member.team)
    }

    /// The world rank of a PE that is numbered as `context` does.
    #[inline(always)]
    pub fn target(&self, context: ContextId, target: c_int) -> usize {
        if context == ContextId::DEFAULT && (target as usize) < self.size {
            return target as usize;
        }
        self.target_in_team(context, target)
    }

    #[inline(never)]
    fn target_in_team(&self, context: ContextId, target: c_int) -> usize {
        self.world_rank(self.team_of(context), target)
    }

    pub fn world_rank(&self, team: TeamId, target: c_int) -> usize {
        let roster = self.roster(team);
        let member = self.check_member(roster, target);
        match team {
            TeamId::WORLD => member,
            _ => roster.translate(member, self.roster(TeamId::WORLD)).expect("the world has every PE"),
        }
    }

    #[inline(always)]
    pub fn check_member(&self, team: &Messenger, member: c_int) -> usize {
        if member as usize >= team.size() {
            self.refuse(format_args!("PE {member} is out of range: the PEs are 0 to {}", team.size() - 1));
        }
        member as usize
    }

    pub fn team_of(&self, context: ContextId) -> TeamId {
        *self.teams.contexts.get(context.0).unwrap_or_else(|| match context {
            ContextId::INVALID => self.refuse(format_args!("the context is SHMEM_CTX_INVALID")),
            _ => self.refuse(format_args!("the context has been destroyed, or was never made")),
        })
    }

    pub fn team_my_pe(&self, team: TeamId) -> c_int {
        if team == TeamId::INVALID { -1 } else { self.roster(team).rank() as c_int }
    }

    pub fn team_n_pes(&self, team: TeamId) -> c_int {
        if team == TeamId::INVALID { -1 } else { self.roster(team).size() as c_int }
    }

    pub fn team_translate(&self, from: TeamId, member: c_int, to: TeamId) -> c_int {
        if to == TeamId::INVALID || !(0..self.team_n_pes(from)).contains(&member) {
            return -1;
        }
        self.roster(from).translate(member as usize, self.roster(to)).map_or(-1, |rank| rank as c_int)
    }

    /// Writes a result, or ends the job if there is nowhere to.
    unsafe fn give<T>(&self, place: *mut T, value: T) {
        self.check_given("place for the result", place);
        // SAFETY: the program answers for it.
        unsafe { place.write(value) }
    }

    pub unsafe fn team_config(&self, team: TeamId, mask: c_long, config: *mut TeamConfig) -> c_int {
        if team == TeamId::INVALID || mask & !c_long::from(SHMEM_TEAM_NUM_CONTEXTS) != 0 {
            return -1;
        }
        let member = self.member(team);
        if mask != 0 {
            // SAFETY: the program answers for it.
            unsafe { self.give(config, member.config) };
        }
        0
    }

    unsafe fn read_config(&self, config: *const TeamConfig, mask: c_long) -> TeamConfig {
        if mask & !c_long::from(SHMEM_TEAM_NUM_CONTEXTS) != 0 {
            self.refuse(format_args!("{mask:#x} is not a mask of team settings"));
        }
        if mask == 0 {
            return TeamConfig::default();
        }
        self.check_given("configuration", config);
        // SAFETY: the program answers for it.
        unsafe { config.read() }
    }

    #[expect(clippy::too_many_arguments, reason = "the specification's")]
    pub unsafe fn split_strided(
        &self,
        parent: TeamId,
        start: c_int,
        stride: c_int,
        size: c_int,
        config: *const TeamConfig,
        mask: c_long,
        team: *mut TeamId,
    ) -> c_int {
        let ranks = 0..i64::from(self.team_n_pes(parent));
        let last = i64::from(start) + i64::from(stride) * (i64::from(size) - 1);
        let is_valid = (size == 1 || (size > 1 && stride != 0))
            && ranks.contains(&start.into())
            && ranks.contains(&last);
        let made = is_valid.then(|| {
            self.on_team(parent, |parent| parent.strided(start as usize, stride as isize, size as usize))
        });
        // SAFETY: the program answers for both.
        unsafe {
            let made = made.flatten().map(|made| self.teams.add(made, self.read_config(config, mask)));
            self.give(team, made.unwrap_or(TeamId::INVALID));
        }
        if is_valid { 0 } else { -1 }
    }

    #[expect(clippy::too_many_arguments, reason = "the specification's")]
    pub unsafe fn split_2d(
        &self,
        parent: TeamId,
        columns: c_int,
        row_config: *const TeamConfig,
        row_mask: c_long,
        row: *mut TeamId,
        column_config: *const TeamConfig,
        column_mask: c_long,
        column: *mut TeamId,
    ) -> c_int {
        // The last row may be short, which a `Grid` does not allow.
        let made = (parent != TeamId::INVALID && columns > 0).then(|| {
            self.on_team(parent, |parent| {
                [parent.rank() / columns as usize, parent.rank() % columns as usize]
                    .map(|colour| parent.split(colour, 0))
            })
        });
        let status = if made.is_some() { 0 } else { -1 };
        let mut made = made.into_iter().flatten();
        for (config, mask, place) in [(row_config, row_mask, row), (column_config, column_mask, column)] {
            // SAFETY: the program answers for both.
            unsafe {
                let team = made.next().map(|team| self.teams.add(team, self.read_config(config, mask)));
                self.give(place, team.unwrap_or(TeamId::INVALID));
            }
        }
        status
    }

    pub fn team_destroy(&self, team: TeamId) {
        match team {
            TeamId::INVALID => return,
            TeamId::WORLD | TeamId::SHARED => {
                self.refuse(format_args!("a predefined team cannot be destroyed"))
            }
            _ => {}
        }
        let contexts = std::mem::take(&mut *locked(&self.member(team).contexts));
        contexts.into_iter().for_each(|context| self.context_destroy(context));
        // SAFETY: the specification forbids any use of a team that is being destroyed.
        unsafe { self.teams.members.remove(team.0) };
    }

    pub fn active_set(&self, start: c_int, log_stride: c_int, size: c_int) -> TeamId {
        let set =
            format_args!("the active set (PE_start {start}, logPE_stride {log_stride}, PE_size {size})");
        let is_shaped = start >= 0 && size > 0 && (0..31).contains(&log_stride);
        if !is_shaped || start as usize + ((size as usize - 1) << log_stride) >= self.size {
            self.refuse(format_args!("{set} is out of range: the PEs are 0 to {}", self.size - 1));
        }
        let key @ [start, stride, size] = [start as usize, 1 << log_stride, size as usize];
        if let Some(&known) = locked(&self.teams.active_sets).get(&key) {
            return known;
        }
        let team = self.on_team(TeamId::WORLD, |world| world.strided(start, stride as isize, size));
        let team = team.unwrap_or_else(|| self.refuse(format_args!("PE {} is not in {set}", self.rank)));
        let id = self.teams.add(team, TeamConfig::default());
        locked(&self.teams.active_sets).insert(key, id);
        id
    }

    pub unsafe fn context_create(&self, team: TeamId, options: c_long, context: *mut ContextId) -> c_int {
        let known = c_long::from(SHMEM_CTX_SERIALIZED | SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE);
        let made = (team != TeamId::INVALID && options & !known == 0).then(|| {
            let mut siblings = locked(&self.member(team).contexts);
            *siblings.push_mut(ContextId(self.teams.contexts.insert(team)))
        });
        // SAFETY: the program answers for it.
        unsafe { self.give(context, made.unwrap_or(ContextId::INVALID)) };
        if made.is_some() { 0 } else { -1 }
    }

    pub fn context_destroy(&self, context: ContextId) {
        match context {
            ContextId::INVALID => return,
            ContextId::DEFAULT => self.refuse(format_args!("SHMEM_CTX_DEFAULT cannot be destroyed")),
            _ => self.delegate.quiet(),
        }
        locked(&self.member(self.team_of(context)).contexts).retain(|&sibling| sibling != context);
        // SAFETY: the specification forbids any use of a context that is being destroyed.
        unsafe { self.teams.contexts.remove(context.0) };
    }

    pub unsafe fn context_team(&self, context: ContextId, team: *mut TeamId) -> c_int {
        let found = (context != ContextId::INVALID).then(|| self.team_of(context));
        // SAFETY: the program answers for it.
        unsafe { self.give(team, found.unwrap_or(TeamId::INVALID)) };
        if found.is_some() { 0 } else { -1 }
    }
}
