//! What PostgreSQL's catalog says about a followed table.

use postgres_protocol::escape::escape_literal;

use super::client::Client;
use super::pgoutput::Followed;
use crate::cdc::source::Table;

/// A table, or one of its partitions.
pub(super) struct Relation {
    pub oid: u32,
    /// Quoted where SQL needs it, and with its schema.
    pub name: String,
    /// `pg_class.relkind`: `r` holds rows, and `p` only has partitions.
    pub kind: String,
    pub is_logged: bool,
    pub is_owned: bool,
    pub is_published: bool,
    /// Whether the publication has only some of its rows.
    pub is_filtered: bool,
    /// The columns whose old values are in the stream.
    pub identity: Vec<String>,
}

pub(super) struct Column {
    pub name: String,
    pub kind: String,
    pub is_usable: bool,
}

pub(super) struct Definition {
    /// The table comes first. Empty if there is no such table.
    pub relations: Vec<Relation>,
    pub columns: Vec<Column>,
}

/// Begins a query in which `tree` has the table and all that inherit from it, such as its partitions.
fn with_tree(table: &Table) -> String {
    let (schema, name) = table.split_name();
    let in_schema = schema.map_or("pg_table_is_visible(oid)".to_owned(), |schema| {
        format!("relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = {})", escape_literal(schema))
    });
    format!(
        "WITH RECURSIVE tree(oid, depth) AS (
             SELECT oid, 0 FROM pg_class WHERE relname = {} AND {in_schema}
             UNION SELECT inhrelid, depth + 1 FROM pg_inherits JOIN tree ON inhparent = tree.oid)",
        escape_literal(name)
    )
}

/// A query for a text that changes when the table is replaced, altered or published anew. The stream shows none of that.
///
/// A catalog row's `xmin` is the transaction that last wrote it.
pub(super) fn definition_query(table: &Table, publication: &str) -> String {
    format!(
        "{} SELECT string_agg(concat_ws(' ', oid,
             (SELECT string_agg(xmin::text, ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = tree.oid AND attnum > 0 AND depth = 0),
             (SELECT concat(p.xmin, ',', (SELECT r.oid FROM pg_publication_rel r WHERE prrelid = tree.oid AND prpubid = p.oid))
              FROM pg_publication p WHERE pubname = {})), ';' ORDER BY oid) FROM tree",
        with_tree(table),
        escape_literal(publication),
    )
}

impl Definition {
    pub(super) async fn read(client: &mut Client, table: &Table, publication: &str) -> anyhow::Result<Self> {
        let (tree, publication) = (with_tree(table), escape_literal(publication));
        // Only PostgreSQL 15 and later have `rowfilter`, hence the way through JSON.
        let relations = format!(
            "{tree} SELECT c.oid, format('%I.%I', nspname, relname), relkind, relpersistence = 'p', pg_has_role(relowner, 'USAGE'),
                 p.pubname IS NOT NULL, to_jsonb(p) ->> 'rowfilter' IS NOT NULL,
                 (SELECT coalesce(json_agg(attname), '[]') FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND (
                      relreplident = 'f' OR EXISTS (
                          SELECT FROM pg_index WHERE indrelid = c.oid AND attnum = ANY (indkey[0:indnkeyatts - 1]) AND indimmediate
                          AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)))
             FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
             LEFT JOIN pg_publication_tables p ON pubname = {publication} AND schemaname = nspname AND tablename = relname
             ORDER BY depth, relname"
        );
        let columns = format!(
            "{tree} SELECT attname, concat(CASE WHEN attgenerated <> '' THEN 'a generated ' END, format_type(atttypid, atttypmod)),
                 attgenerated = '' AND (typcategory IN ('S', 'E')
                     OR coalesce(nullif(typbasetype, 0), t.oid)::regtype = ANY ('{{int2,int4,int8,uuid,date}}'::regtype[]))
             FROM tree JOIN pg_attribute ON attrelid = tree.oid JOIN pg_type t ON t.oid = atttypid
             WHERE depth = 0 AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        );
        let mut definition = Self { relations: Vec::new(), columns: Vec::new() };
        for row in client.rows(&relations).await? {
            let [oid, name, kind, is_logged, is_owned, is_published, is_filtered, identity] = row;
            let [is_logged, is_owned, is_published, is_filtered] =
                [is_logged, is_owned, is_published, is_filtered].map(|it| it == "t");
            let (oid, identity) = (oid.parse()?, serde_json::from_str(&identity)?);
            definition.relations.push(Relation {
                oid,
                name,
                kind,
                is_logged,
                is_owned,
                is_published,
                is_filtered,
                identity,
            });
        }
        for [name, kind, is_usable] in client.rows(&columns).await? {
            definition.columns.push(Column { name, kind, is_usable: is_usable == "t" });
        }
        Ok(definition)
    }

    pub(super) fn followed(&self, table: &Table) -> Followed {
        let is_unusable = self.columns.iter().any(|column| !column.is_usable && table.columns.contains(&column.name));
        let relations = self.relations.iter().map(|relation| relation.oid).collect();
        Followed { relations, columns: (!is_unusable).then(|| table.columns.clone()) }
    }
}
