//! Grants ACLs in Kafka's own protocol: rdkafka has no call for it, and Kafka's tool takes seconds for each.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::BufMut;

use super::secured;
use crate::support::*;

const DESCRIBE_ACLS: i16 = 29;
const CREATE_ACLS: i16 = 30;
const LITERAL: u8 = 3;
const PREFIXED: u8 = 4;
const ALLOW: u8 = 3;

#[derive(Clone, Copy)]
pub enum Operation {
    Read = 3,
    Write = 4,
    Create = 5,
    Delete = 6,
    Describe = 8,
    DescribeConfigs = 10,
}

#[derive(Clone, Copy)]
pub enum Resource<'a> {
    Topic(&'a str),
    TopicsUnder(&'a str),
    TransactionalId(&'a str),
}

/// Returns once the broker goes by the new ACLs.
pub fn allow(user: &str, operations: &[Operation], resource: Resource) {
    let (kind, name, pattern) = match resource {
        Resource::Topic(name) => (2, name, LITERAL),
        Resource::TopicsUnder(prefix) => (2, prefix, PREFIXED),
        Resource::TransactionalId(id) => (5, id, LITERAL),
    };
    let principal = format!("User:{user}");
    for &operation in operations {
        let tail = [operation as u8, ALLOW];
        let acl = [&[kind], &*string(name), &[pattern], &string(&principal), &string("*"), &tail];
        request(CREATE_ACLS, &[&1i32.to_be_bytes(), &*acl.concat()].concat());
        eventually("the broker to list the ACL", || {
            String::from_utf8_lossy(&request(DESCRIBE_ACLS, &acl.concat())).contains(&principal)
        });
    }
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat()
}

/// Sends version 1 of a request, and returns the answer.
fn request(api: i16, body: &[u8]) -> Vec<u8> {
    let mut message = Vec::new();
    message.put_i16(api);
    message.put_i16(1);
    message.put_i32(0);
    message.extend(string("tests").iter().chain(body));
    let mut socket = TcpStream::connect(secured().kafka.bootstrap()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(&[&(message.len() as u32).to_be_bytes(), &*message].concat()).unwrap();
    let mut length = [0; 4];
    socket.read_exact(&mut length).unwrap();
    let mut answer = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut answer).unwrap();
    answer
}
