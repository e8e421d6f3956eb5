use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use super::graph;
use crate::{Effect, Event, NodeId, OnFail, Scheduler};

#[test]
fn a_cancelled_run_finishes_once_its_nodes_have_reported() {
    let graph = graph("nodes: [{id: a, run: a}, {id: b, run: b, depends_on: [a, a]}]");
    let (a, b) = (NodeId(0), NodeId(1));
    let mut scheduler = Scheduler::new(&graph, graph.concurrency(), OnFail::Halt);
    for (event, effects) in [
        (Event::Begin, &[Effect::Start(a)][..]),
        (Event::Passed(b), &[]),
        (Event::Passed(a), &[Effect::Start(b)]),
        (Event::Cancel, &[Effect::Stop(b)]),
        (Event::Cancel, &[]),
        (Event::Failed(b), &[Effect::Finish { passed: false }]),
        (Event::Begin, &[]),
    ] {
        assert_eq!(scheduler.apply(event), effects, "{event:?}");
    }
}

#[test]
fn random_runs_keep_the_rules() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut source = "nodes:\n".to_owned();
        for node in 0..random.usize(1..12) {
            let parents: Vec<_> = (0..node).filter(|_| random.u8(..4) == 0).collect();
            source += &format!("- {{id: {node}, run: x, depends_on: {parents:?}}}\n");
        }
        let graph = graph(&source);
        let (slots, on_fail) = (random.usize(1..5), random.choice([OnFail::Halt, OnFail::Continue]).unwrap());
        let mut scheduler = Scheduler::new(&graph, NonZeroUsize::new(slots).unwrap(), on_fail);
        let [mut started, mut running, mut stopped, mut passed] = [(); 4].map(|()| BTreeSet::new());
        let (mut event, mut halted, mut finished) = (Event::Begin, false, false);
        while !finished {
            let is_ready = |id| graph.node(id).depends_on.iter().all(|parent| passed.contains(parent));
            for effect in scheduler.apply(event) {
                match effect {
                    Effect::Start(id) => {
                        assert!(!halted && is_ready(id) && started.insert(id) && running.insert(id))
                    }
                    Effect::Stop(id) => assert!(halted && running.contains(&id) && stopped.insert(id)),
                    Effect::Finish { passed: all } => {
                        assert!(!finished && all == (passed.len() == graph.nodes().len()));
                        finished = true;
                    }
                }
            }
            let waits = graph.ids().any(|id| is_ready(id) && !started.contains(&id));
            assert!(running.len() <= slots && finished == running.is_empty(), "seed {seed}");
            assert!(if halted { running.is_subset(&stopped) } else { !waits || running.len() == slots });
            event = match (random.u8(..20), random.choice(&running).copied()) {
                (0, _) | (_, None) => Event::Cancel,
                (1..4, Some(id)) => Event::Failed(id),
                (_, Some(id)) => Event::Passed(id),
            };
            if let Event::Passed(id) | Event::Failed(id) = event {
                running.remove(&id);
                passed.extend((event == Event::Passed(id)).then_some(id));
            }
            halted |= event == Event::Cancel || matches!(event, Event::Failed(_)) && on_fail == OnFail::Halt;
        }
        assert_eq!(scheduler.apply(Event::Cancel), []);
    }
}
