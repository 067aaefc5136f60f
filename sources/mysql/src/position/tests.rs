use std::collections::BTreeSet;

use fastrand::Rng;

use super::GtidSet;

const SERVER: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

#[test]
fn my7_a_set_of_gtids_keeps_its_holes_and_tags_through_its_text() {
    let (mut random, sources) = (Rng::with_seed(7), [SERVER.to_owned(), format!("{SERVER}:tag")]);
    let all = || sources.iter().flat_map(|source| (1..40).map(move |number| (source, number)));
    let members = |set: &GtidSet| {
        all().filter(|(source, number)| set.contains(source, *number)).collect::<BTreeSet<_>>()
    };
    for _ in 0..500 {
        let [(a, of_a), (b, of_b)] = [(); 2].map(|()| {
            let (mut set, mut model) = (GtidSet::default(), BTreeSet::new());
            for _ in 0..random.u8(..10) {
                let (source, start) = (random.choice(&sources).unwrap(), random.u64(1..30));
                let range = start..=start + random.u64(..6);
                model.extend(range.clone().map(|number| (source, number)));
                set.add(source, range);
            }
            (set, model)
        });
        assert_eq!(members(&a), of_a);
        assert_eq!(members(&a.without(&b)), &of_a - &of_b);
        assert_eq!(a.to_string().parse::<GtidSet>().unwrap(), a);
    }
    let shown = format!("{}:1-2:3:7:Tag:5,\n{SERVER}:9", SERVER.to_uppercase());
    assert_eq!(shown.parse::<GtidSet>().unwrap().to_string(), format!("{SERVER}:1-3:7:9,{SERVER}:tag:5"));
}
