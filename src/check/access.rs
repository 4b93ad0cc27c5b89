//! What a role may do with the selected tables, and the SQL that grants the rest.

use std::collections::{BTreeSet, HashMap};

use postgres_protocol::escape::escape_identifier;
use serde::Deserialize;

use super::report::{Report, Verdict, some_of};
use super::server::Facts;
use super::tables::Selection;
use crate::error::Result;
use crate::pipeline::Job;
use crate::postgres::connect::Sql;
use crate::postgres::from_json;
use crate::postgres::publication::alterations;
use crate::postgres::rows::Read;
use crate::shape::{Feed, Rules, Target};

/// A role that does not exist yet has a null OID, and so no privilege.
const ACCESS: &str = "
    SELECT json_build_object(
        'role', $1::text, 'exists', r.oid IS NOT NULL,
        'replicates', (r.rolsuper OR r.rolreplication OR pg_has_role(r.oid, rds.oid, 'USAGE')) IS TRUE,
        'on_rds', rds.oid IS NOT NULL,
        'connects', has_database_privilege(r.oid, current_database(), 'CONNECT') IS TRUE,
        'creates', has_database_privilege(r.oid, current_database(), 'CREATE') IS TRUE,
        'publications', (SELECT coalesce(json_agg(pubname), '[]') FROM pg_publication
                         WHERE pg_has_role(r.oid, pubowner, 'USAGE')),
        'tables', (
            SELECT coalesce(json_object_agg(c.oid, json_build_object(
                'owns', owns,
                'uses_schema', has_schema_privilege(r.oid, c.relnamespace, 'USAGE') IS TRUE,
                'columns', CASE WHEN has_table_privilege(r.oid, c.oid, 'SELECT') IS NOT TRUE THEN
                    (SELECT coalesce(json_agg(attnum), '[]') FROM pg_attribute
                     WHERE attrelid = c.oid AND attnum > 0
                       AND has_column_privilege(r.oid, c.oid, attnum, 'SELECT')) END,
                'policed', c.relrowsecurity AND (r.rolsuper OR r.rolbypassrls) IS NOT TRUE
                           AND (c.relforcerowsecurity OR NOT owns))), '{}')
            FROM pg_class c, LATERAL (SELECT pg_has_role(r.oid, c.relowner, 'USAGE') IS TRUE) o (owns)
            WHERE c.oid IN (SELECT unnest($2::oid[]))))::text
    FROM (SELECT) one
    LEFT JOIN pg_roles r ON r.rolname = $1::text
    LEFT JOIN pg_roles rds ON rds.rolname = 'rds_replication'";

#[derive(Deserialize)]
pub struct Access {
    role: String,
    pub exists: bool,
    pub replicates: bool,
    pub on_rds: bool,
    pub connects: bool,
    creates: bool,
    /// Those that it owns.
    publications: Vec<String>,
    tables: HashMap<u32, TableAccess>,
}

#[derive(Deserialize)]
struct TableAccess {
    owns: bool,
    uses_schema: bool,
    /// The columns that it may read, unless it may read the whole table.
    columns: Option<Vec<i16>>,
    /// Row security would hide rows from it.
    policed: bool,
}

/// Something that the role cannot do, and the statements that mend that.
pub struct Lack {
    pub message: String,
    pub sql: Vec<String>,
}

impl Access {
    pub async fn read(sql: &Sql, role: &str, selection: &Selection) -> Result<Self> {
        let tables: Vec<u32> = selection.scope.targets.keys().copied().collect();
        from_json(sql.query_one(ACCESS, &[&role, &tables]).await?.get(0))
    }

    pub fn check(
        &self,
        job: &Job,
        (rules, selection): (&Rules, &Selection),
        facts: &Facts,
        report: &mut Report,
    ) {
        match rules.feed {
            Feed::Own => self.check_publishing(selection, facts, report),
            Feed::Everything => report.ok("publications", "test_decoding needs none"),
            Feed::Publications => {}
        }
        let wanted = job.settings.reads_tables();
        for Lack { message, sql } in self.reading(selection) {
            let fix = match wanted {
                true => {
                    "publish no existing rows, with --snapshot never and no reread; or as a superuser, or the admin user of a managed service:"
                }
                false => {
                    "if `walfeed snapshot` or `walfeed verify` is wanted, as a superuser, or the admin user of a managed service:"
                }
            };
            report.add("snapshots", Verdict::failure_if(wanted), message).fix(fix).sql(sql);
        }
        report.otherwise_ok("snapshots", format!("role {} can read the tables", self.role));
    }

    fn check_publishing(&self, selection: &Selection, facts: &Facts, report: &mut Report) {
        let Selection { publications, catalog, scope } = selection;
        let steps = alterations(publications, catalog, scope, false);
        let (main, role) = (&publications[0], &self.role);
        if steps.is_empty() {
            return report.ok("publications", format!("{main} holds the selected tables"));
        }
        let mut obstacles = Vec::new();
        if facts.standby {
            obstacles.push("this server is a standby".to_owned());
        }
        if !self.creates && steps.iter().any(|step| step.creates) {
            obstacles.push(format!("it lacks CREATE on database {}", facts.database));
        }
        let foreign = catalog.publications.iter().filter(|publication| {
            !self.publications.contains(&publication.name)
                && steps.iter().any(|step| step.publication == publication.name)
        });
        obstacles
            .extend(foreign.map(|found| format!("it does not own publication {}", found.name)));
        let added: BTreeSet<_> = steps.iter().flat_map(|step| &step.added_oids).collect();
        let unowned = self.targets(selection, |target, access| {
            added.contains(&target.oid) && !(access.owns && access.uses_schema)
        });
        if !unowned.is_empty() {
            let names = names(&unowned);
            obstacles.push(format!("it does not own, or lacks USAGE on the schema of, {names}"));
        }
        if obstacles.is_empty() {
            return report.ok("publications", format!("role {role} can set up {main}"));
        }
        let primary = if facts.standby { ", on the primary" } else { "" };
        report
            .fail(
                "publications",
                format!("role {role} cannot set up {main}: {}", obstacles.join("; ")),
            )
            .fix(format!(
                "name an existing one with --publication; or as a superuser, or a managed \
                 service's admin user that is a member of the tables' owner{primary}:"
            ))
            .sql(self.publishing(selection, facts.slot.is_some()));
    }

    /// Does for the role what a run would do, so that it needs to own no table.
    pub fn publishing(&self, selection: &Selection, slot_exists: bool) -> Vec<String> {
        let Selection { publications, catalog, scope } = selection;
        let mut statements = Vec::new();
        for step in alterations(publications, catalog, scope, slot_exists) {
            statements.push(match slot_exists && step.added.is_some() {
                true => format!("BEGIN; {}; COMMIT", step.script(true)),
                false => step.statements,
            });
            // As the owner it can take a table out. A later change of owner would be a gap.
            if step.creates {
                let [name, role] = [&step.publication, &self.role].map(|n| escape_identifier(n));
                statements.push(format!("ALTER PUBLICATION {name} OWNER TO {role}"));
            }
        }
        statements
    }

    /// What keeps the role from reading every published row.
    pub fn reading(&self, selection: &Selection) -> Vec<Lack> {
        let (role, quoted) = (&self.role, escape_identifier(&self.role));
        let mut lacks = Vec::new();

        let hidden = self.targets(selection, |t, access| !t.outbox && !access.uses_schema);
        let schemas: BTreeSet<_> = hidden.iter().map(|target| &target.name.schema).collect();
        let grant = |schema: &&String| {
            format!("GRANT USAGE ON SCHEMA {} TO {quoted}", escape_identifier(schema))
        };
        lacks.push(Lack {
            message: format!("role {role} lacks USAGE on schema {}", some_of(&schemas)),
            sql: schemas.iter().map(grant).collect(),
        });

        let columns = |target| Read::new(&selection.catalog, target).columns;
        let unreadable = self.targets(selection, |target, access| {
            let covers =
                |granted: &Vec<i16>| columns(target).iter().all(|c| granted.contains(&c.number));
            !target.outbox && !access.columns.as_ref().is_none_or(covers)
        });
        let grant = |target: &&Target| format!("GRANT SELECT ON {} TO {quoted}", target.name.sql());
        lacks.push(Lack {
            message: format!("role {role} lacks SELECT on {}", names(&unreadable)),
            sql: unreadable.iter().map(grant).collect(),
        });

        let policed = self.targets(selection, |target, access| !target.outbox && access.policed);
        lacks.push(Lack {
            message: format!(
                "row security on {} keeps role {role} from reading all rows",
                names(&policed)
            ),
            sql: policed.iter().take(1).map(|_| format!("ALTER ROLE {quoted} BYPASSRLS")).collect(),
        });
        lacks.retain(|lack| !lack.sql.is_empty());
        lacks
    }

    fn targets<'a>(
        &self,
        selection: &'a Selection,
        wanted: impl Fn(&'a Target, &TableAccess) -> bool,
    ) -> Vec<&'a Target> {
        let targets = selection.scope.targets.values();
        targets
            .filter(|t| self.tables.get(&t.oid).is_some_and(|access| wanted(t, access)))
            .collect()
    }
}

fn names(targets: &[&Target]) -> String {
    some_of(targets.iter().map(|target| &target.name))
}
