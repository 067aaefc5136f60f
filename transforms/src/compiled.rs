//! The programs that write one kind of message.

use std::ops::Range;
use std::sync::Arc;

use logwake_core::{BadValue, Error, HeaderForm, Messages, Result, Route};

use crate::json::{Input, Options, Program};
use crate::layout::{Layout, Node};
use crate::settings::{Converter, Format};
use crate::unwrap::Unwrapping;

pub(crate) struct Compiled {
    pub route: Arc<Route>,
    pub key: Option<Program>,
    pub value: Option<Program>,
    pub headers: Vec<Program>,
    /// Gives the key and the value anew for each event.
    pub unwrapping: Option<Unwrapping>,
}

impl Compiled {
    pub fn new(layout: &Layout, format: &Format, header_form: HeaderForm) -> Result<Self> {
        let compiled = Self::of_parts(layout, format, header_form);
        compiled.map_err(|BadValue(why)| Error::stop(format!("{}: its schema holds {why}", layout.subject)))
    }

    fn of_parts(layout: &Layout, format: &Format, header_form: HeaderForm) -> Result<Self, BadValue> {
        let mut route = Route {
            topic: layout.topic.clone(),
            subject: layout.subject.clone(),
            keyed: layout.key.is_some(),
            ..Route::default()
        };
        let mut headers = Vec::new();
        for (name, node) in &layout.headers {
            let header = match header_form {
                HeaderForm::Json => Program::compile(node, false, Options::default()),
                _ if format.json_headers => Program::compile(node, format.header_schemas, Options::default()),
                HeaderForm::Configured => Program::compile_bare(node, Options::default()),
            }?;
            // A message's own headers are written first, so only those at the end keep their place.
            match header.constant() {
                Some(value) => route.constant_headers.push((name.clone(), value.to_vec())),
                None => {
                    for (name, value) in route.constant_headers.drain(..) {
                        route.header_names.push(name);
                        headers.push(Program::of_constant(value));
                    }
                    route.header_names.push(name.clone());
                    headers.push(header);
                }
            }
        }
        let (key, value) = programs(layout.key.as_ref(), layout.value.as_ref(), format)?;
        Ok(Self { route: Arc::new(route), key, value, headers, unwrapping: None })
    }

    #[inline]
    pub fn write(&self, input: &Input<'_>, format: &Format, messages: &mut Messages) -> Result<()> {
        let Some(unwrapping) = &self.unwrapping else {
            return self.run((&self.key, &self.value), input, messages);
        };
        let laid_out = unwrapping.lay_out(input.before, input.after);
        let (key, value) = laid_out
            .and_then(|(key, value)| programs(Some(&key), value.as_ref(), format))
            .map_err(|BadValue(why)| {
                Error::stop(format!(
                    "{}: a document cannot be unwrapped, since it holds {why}",
                    self.route.subject
                ))
                .with_remedy("change the settings of the unwrapping, or drop the field")
            })?;
        self.run((&key, &value), input, messages)
    }

    #[inline]
    fn run(
        &self,
        (key, value): (&Option<Program>, &Option<Program>),
        input: &Input<'_>,
        messages: &mut Messages,
    ) -> Result<()> {
        let run = |program: &Program, messages: &mut Messages| -> Result<Range<usize>> {
            let buffer = messages.buffer();
            let start = buffer.len();
            program.run(input, buffer).map_err(|error| error.about(&self.route.subject))?;
            Ok(start..buffer.len())
        };
        let key = key.as_ref().map(|key| run(key, messages)).transpose()?;
        let value = value.as_ref().map(|value| run(value, messages)).transpose()?;
        for header in &self.headers {
            let value = run(header, messages)?;
            messages.push_header(value);
        }
        messages.push(&self.route, key, value);
        Ok(())
    }
}

fn programs(
    key: Option<&Node>,
    value: Option<&Node>,
    format: &Format,
) -> Result<(Option<Program>, Option<Program>), BadValue> {
    let program = |node: Option<&Node>, converter: Converter, escape_astral| {
        let options = Options { decimals_as_numbers: converter.decimals_as_numbers, escape_astral };
        node.map(|node| Program::compile(node, converter.schema, options)).transpose()
    };
    Ok((program(key, format.key, format.debezium)?, program(value, format.value, false)?))
}
