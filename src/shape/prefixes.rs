//! Which logical messages are published. Any role can emit one, so none is unless it is listed.

use wildmatch::WildMatch;

use super::rules::Case;

#[derive(Debug)]
pub struct Prefixes {
    /// Those that have a section of their own.
    named: Vec<String>,
    include: Vec<WildMatch>,
    exclude: Vec<WildMatch>,
}

impl Prefixes {
    pub fn new(named: Vec<String>, [include, exclude]: [&[String]; 2], case: Case) -> Self {
        let globs = |patterns: &[String]| patterns.iter().map(|text| case.glob(text)).collect();
        Self { named, include: globs(include), exclude: globs(exclude) }
    }

    pub fn admit(&self, prefix: &str) -> bool {
        let matches = |globs: &[WildMatch]| globs.iter().any(|glob| glob.matches(prefix));
        self.named.iter().any(|name| name == prefix)
            || matches(&self.include) && !matches(&self.exclude)
    }

    /// Whether a prefix beyond ASCII could be admitted.
    pub fn exceed_ascii(&self) -> bool {
        let is_wide = |text: String| !text.is_ascii() || text.contains(['*', '?']);
        self.named.iter().cloned().chain(self.include.iter().map(WildMatch::pattern)).any(is_wide)
    }
}
