//! Expands a valid forward pass into an implementation of `Forward`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Ident, ImplItem, ItemImpl, ReturnType, Type, parse_quote};

use super::ast::{Forward, Function, Pass, RowShortcut, reads_data};
use super::dispatch::{common_dtype, dispatched, dtype_of, with_dtypes};
use crate::syntax::{Arity, Parameter, at, keep_apart, mentions};

pub fn forward(forward: &Forward, mut item: ItemImpl) -> TokenStream {
    inline_element(&mut item);
    let primitive = &forward.primitive;
    let elementwise = matches!(forward.pass, Pass::Element { .. });
    let depends_on_data =
        matches!(&forward.pass, Pass::Kernel { infer, .. } if infer.parameters.iter().any(reads_data));
    let only_watches = matches!(forward.pass, Pass::Arrays { infer: None, .. });
    let has_meaning = forward.meaning.is_some();
    let validation = forward.validate.as_ref().map(|validate| {
        let validated = on_abstracts(primitive, validate);
        quote_spanned!(result_span(validate)=> let validated: ::bprop::Result<()> = #validated; validated?;)
    });
    let binding = match &forward.pass {
        Pass::Element { element, output_dtype } => bind_element(primitive, element, output_dtype.as_ref()),
        Pass::Compose(_) => quote!(::core::result::Result::Ok(::bprop::__private::Binding::composition())),
        Pass::View(view) => bind_view(primitive, view),
        Pass::Summation(summation) => {
            let summation = summation_of(primitive, summation, quote!(&signature.inputs.group(0)[0]));
            quote!(::bprop::__private::Binding::summation(signature, &#summation?[0]))
        }
        Pass::Rows(kernel) => bind_rows(primitive, kernel),
        Pass::Kernel { infer, kernel, rows } => {
            let shortcut = rows.as_ref().map(|RowShortcut { condition, kernel }| {
                let (condition, binding) = (on_abstracts(primitive, condition), bind_rows(primitive, kernel));
                quote!(if #condition { return { #binding }; })
            });
            let binding = bind_kernel(primitive, infer, kernel);
            quote!(#shortcut #binding)
        }
        Pass::Handover(handover) => {
            let handover = on_abstracts(primitive, handover);
            quote!(::bprop::__private::Binding::handover(signature, #handover))
        }
        Pass::Arrays { infer, kernel, handover } => bind_arrays(primitive, infer.as_ref(), kernel, handover.as_ref()),
    };
    let (extras, checks) = (extras(forward, validation.as_ref()), input_checks(forward));
    quote! {
        #[allow(clippy::too_many_arguments)]
        #item

        #[automatically_derived]
        #[allow(unused_variables)]
        #[diagnostic::do_not_recommend]
        impl ::bprop::__private::Forward for #primitive {
            const ELEMENTWISE: bool = #elementwise;
            const SHAPE_DEPENDS_ON_DATA: bool = #depends_on_data;
            const ONLY_WATCHES: bool = #only_watches;
            const HAS_MEANING: bool = #has_meaning;
            #extras

            fn bind(
                &self,
                signature: ::bprop::__private::Signature<'_>,
            ) -> ::bprop::Result<::bprop::__private::Binding> {
                let (this, signature) = (self, &signature);
                #validation
                #binding
            }
        }

        const _: () = { #checks };
    }
}

/// The loop around `element` becomes vector code only if the function is inlined into it.
fn inline_element(item: &mut ItemImpl) {
    for item in &mut item.items {
        if let ImplItem::Fn(function) = item
            && function.sig.ident == "element"
        {
            function.attrs.retain(|attribute| !attribute.path().is_ident("inline"));
            function.attrs.push(parse_quote!(#[inline(always)]));
        } else if let ImplItem::Fn(function) = item
            && ["infer", "kernel", "validate", "compose", "view"].iter().any(|name| function.sig.ident == name)
        {
            keep_apart(&mut function.attrs);
        }
    }
}

fn result_span(function: &Function) -> Span {
    at(match &function.signature.output {
        ReturnType::Type(_, ty) => ty.span(),
        ReturnType::Default => function.signature.ident.span(),
    })
}

/// Calls one of the user's functions on the variable `this`.
fn call(primitive: &Type, function: &Function, arguments: Vec<TokenStream>) -> TokenStream {
    let (ident, dtypes) = (&function.signature.ident, function.dtypes.iter().map(|dtype| &dtype.ident));
    let receiver = function.takes_self.then(|| quote!(&this,));
    let mut primitive = quote!(#primitive).into_iter().collect::<Vec<_>>();
    primitive.iter_mut().for_each(|token| token.set_span(token.span().located_at(result_span(function))));
    quote_spanned!(result_span(function)=> <#(#primitive)*>::#ident::<#(#dtypes),*>(#receiver #(#arguments),*))
}

/// Lets a closure own `this`, if the function that it calls needs it.
fn own_primitive(primitive: &Type, function: &Function) -> Option<TokenStream> {
    function.takes_self.then(|| quote!(let this = <#primitive as ::core::clone::Clone>::clone(this);))
}

fn argument(position: usize, Parameter { ty, .. }: &Parameter, grouped: &TokenStream) -> TokenStream {
    quote!(#grouped.get::<#ty>(#position))
}

fn arguments(parameters: &[Parameter], grouped: TokenStream) -> Vec<TokenStream> {
    parameters.iter().enumerate().map(|(position, parameter)| argument(position, parameter, &grouped)).collect()
}

/// Calls a function on the abstracts of the inputs.
fn on_abstracts(primitive: &Type, function: &Function) -> TokenStream {
    call(primitive, function, arguments(&function.parameters, quote!(signature.inputs)))
}

/// Calls a function that returns outputs, and lists them.
fn listed(primitive: &Type, function: &Function, item: TokenStream, arguments: Vec<TokenStream>) -> TokenStream {
    let call = call(primitive, function, arguments);
    quote_spanned!(result_span(function)=> ::bprop::__private::Returned::<#item>::into_list(#call))
}

fn bind_element(primitive: &Type, element: &Function, output_dtype: Option<&Function>) -> TokenStream {
    let dtypes = element.dtypes.iter().map(|dtype| match (dtype.positions_in(&element.parameters), output_dtype) {
        (inputs, Some(function)) if inputs.is_empty() => call(primitive, function, Vec::new()),
        _ => dtype_of(dtype, &element.parameters, quote!(::bprop::DType::F32)),
    });
    let variables: Vec<_> = (0..element.parameters.len()).map(|position| format_ident!("input_{position}")).collect();
    let types = element.parameters.iter().map(|parameter| &parameter.ty);
    let computed = call(primitive, element, variables.iter().map(|variable| quote!(#variable)).collect());
    let own_primitive = own_primitive(primitive, element);
    let map = if element.results().len() > 1 { quote!(map_to_several) } else { quote!(map) };
    let body = quote! {
        #own_primitive
        ::bprop::__private::Binding::#map(signature, #[inline(always)] move |(#(#variables,)*): (#(#types,)*)| #computed)
    };
    with_dtypes(primitive, element, &dtypes.collect::<Vec<_>>(), body)
}

fn bind_view(primitive: &Type, view: &Function) -> TokenStream {
    let input = quote_spanned!(at(view.parameters[0].ty.span())=> input);
    let views = listed(primitive, view, quote!(::bprop::View), vec![input]);
    quote!(::bprop::__private::Binding::view(signature, &|input| #views))
}

fn summation_of(primitive: &Type, summation: &Function, input: TokenStream) -> TokenStream {
    listed(primitive, summation, quote!(::bprop::__private::Summation), vec![input])
}

fn bind_rows(primitive: &Type, kernel: &Function) -> TokenStream {
    let positions: Vec<usize> = (0..kernel.row_inputs().len()).collect();
    let dtypes = kernel.dtypes.iter().map(|_| common_dtype(&positions, quote!(::bprop::DType::F32)));
    let arguments = positions.iter().map(|position| quote!(inputs[#position])).chain([quote!(output), quote!(length)]);
    let (own_primitive, run) = (own_primitive(primitive, kernel), call(primitive, kernel, arguments.collect()));
    let body = quote! {
        #own_primitive
        ::bprop::__private::Binding::rows(signature, ::std::boxed::Box::new(move |inputs, output, length| #run))
    };
    with_dtypes(primitive, kernel, &dtypes.collect::<Vec<_>>(), body)
}

fn bind_arrays(
    primitive: &Type,
    infer: Option<&Function>,
    kernel: &Function,
    handover: Option<&Function>,
) -> TokenStream {
    let (array, inputs) = (quote!(::bprop::__private::Array), arguments(&kernel.parameters, quote!(inputs)));
    let (outputs, run) = match infer {
        Some(infer) => {
            let described = arguments(&infer.parameters, quote!(signature.inputs));
            let inferred = listed(primitive, infer, quote!(::bprop::Abstract), described);
            (quote!(#inferred?), listed(primitive, kernel, array, inputs))
        }
        None => {
            let watched = call(primitive, kernel, inputs);
            let watched = quote_spanned!(result_span(kernel)=> let watched: ::bprop::Result<()> = #watched; watched?;);
            let run = quote!({ #watched ::core::result::Result::Ok(::std::vec![inputs.group(0)[0].clone()]) });
            (quote!(signature.inputs.group(0).to_vec()), run)
        }
    };
    let (is_free, own_primitive) = (handover.is_some(), own_primitive(primitive, kernel));
    let shortcut = handover.map(|handover| {
        let handover = on_abstracts(primitive, handover);
        quote! {
            let handover = #handover;
            if handover != ::bprop::__private::Handover::Parts {
                return ::bprop::__private::Binding::handover(signature, handover);
            }
        }
    });
    quote! {
        #shortcut
        let outputs = #outputs;
        #own_primitive
        let kernel = ::bprop::__private::Binding::arrays(signature, outputs, #is_free, ::std::boxed::Box::new(move |inputs| #run));
        ::core::result::Result::Ok(kernel)
    }
}

fn bind_kernel(primitive: &Type, infer: &Function, kernel: &Function) -> TokenStream {
    let (inputs, outputs) = kernel.split_outputs();
    let described = infer.parameters.iter().enumerate().map(|(position, parameter @ Parameter { ty, .. })| {
        if reads_data(parameter) {
            quote!(signature.read::<#ty>(#position)?)
        } else {
            argument(position, parameter, &quote!(signature.inputs))
        }
    });
    let inferred = listed(primitive, infer, quote!(::bprop::Abstract), described.collect());
    let dtypes = kernel.dtypes.iter().map(|dtype| {
        let always_present = dtype.positions_in(inputs).iter().any(|&input| Arity::of(&inputs[input].ty) == Arity::One);
        let otherwise = match dtype.positions_in(outputs).first() {
            Some(output) if !always_present => {
                quote!(#inferred?.get(#output).map_or(::bprop::DType::F32, ::bprop::Abstract::dtype))
            }
            _ => quote!(::bprop::DType::F32),
        };
        dtype_of(dtype, inputs, otherwise)
    });
    let acceptance = |generic: bool| {
        let is_generic = |input: &Parameter| kernel.dtypes.iter().any(|dtype| mentions(&input.ty, &dtype.ident));
        let chosen = inputs.iter().enumerate().filter(|(_, input)| is_generic(input) == generic);
        chosen.map(|(position, Parameter { ty, .. })| quote!(signature.accepts::<#ty>(#position)?;)).collect()
    };
    let [concrete_inputs, generic_inputs]: [TokenStream; 2] = [false, true].map(acceptance);
    let (run, (generics, _, where_clause)) =
        (run_kernel(primitive, kernel), kernel.signature.generics.split_for_impl());
    let (this, erased) = match kernel.takes_self {
        true => (
            quote!(let this = ::bprop::__private::bound_primitive::<#primitive>(this);),
            quote!(::core::option::Option::Some(::bprop::Primitive::__erased(this))),
        ),
        false => (TokenStream::new(), quote!(::core::option::Option::None)),
    };
    let types = kernel.dtypes.iter().map(|dtype| &dtype.ident);
    let body = quote! {
        fn __run #generics(
            this: &dyn ::core::any::Any,
            mut call: ::bprop::__private::KernelCall<'_>,
        ) -> ::bprop::Result<()> #where_clause {
            #this
            #run
        }
        #generic_inputs
        ::bprop::Result::<::bprop::__private::Run>::Ok(__run::<#(#types),*>)
    };
    let chosen = dispatched(primitive, kernel, &dtypes.collect::<Vec<_>>(), quote!(Run), body);
    quote! {
        #concrete_inputs
        let run = { #chosen }?;
        ::core::result::Result::Ok(::bprop::__private::Binding::kernel(signature, #inferred?, #erased, run))
    }
}

fn run_kernel(primitive: &Type, kernel: &Function) -> TokenStream {
    let input_count = kernel.split_outputs().0.len();
    let variables: Vec<_> = (0..kernel.parameters.len()).map(|position| format_ident!("tensor_{position}")).collect();
    let values = kernel.parameters.iter().enumerate().map(|(position, Parameter { ty, .. })| {
        if position < input_count { quote!(call.input::<#ty>(#position)?) } else { quote!(call.output::<#ty>()?) }
    });
    let run = call(primitive, kernel, variables.iter().map(|variable| quote!(#variable)).collect());
    let result = match kernel.signature.output {
        ReturnType::Default => quote!(#run; ::core::result::Result::Ok(())),
        ReturnType::Type(..) => run,
    };
    quote! {
        #(let #variables = #values;)*
        call.finish()?;
        #result
    }
}

/// A function of `Extras`, in whose body `this` is the primitive. Unlike a closure, it needs no shim to be a pointer.
fn extra(primitive: &Type, parameters: TokenStream, result: &TokenStream, body: TokenStream) -> TokenStream {
    quote!({
        fn __extra(this: &dyn ::core::any::Any, #parameters) -> #result {
            let this = ::bprop::__private::bound_primitive::<#primitive>(this);
            #body
        }
        __extra
    })
}

fn extras(forward: &Forward, validation: Option<&TokenStream>) -> Option<TokenStream> {
    let (primitive, node, private) = (&forward.primitive, quote!(::bprop::Node), quote!(::bprop::__private));
    let (nodes, some) = (quote!(#private::Grouped<'_, #node>), quote!(::core::option::Option::Some));
    let outputs = quote!(::bprop::Result<::std::vec::Vec<#node>>);
    let optional = quote!(::core::option::Option<#outputs>);
    let mut fields = TokenStream::new();
    let composed =
        |compose: &Function| listed(primitive, compose, node.clone(), arguments(&compose.parameters, quote!(inputs)));
    let composition = match &forward.pass {
        Pass::Compose(compose) => Some(composed(compose)),
        Pass::Summation(summation) => {
            let summation = summation_of(primitive, summation, quote!(x));
            Some(quote!(#private::composed_sum(inputs.get(0), &|x| #summation)))
        }
        _ => forward.meaning.as_ref().map(composed),
    };
    if let Some(results) = composition {
        let function = extra(primitive, quote!(inputs: #nodes), &optional, quote!(#some(#results)));
        fields.extend(quote!(composition: #function,));
    }
    if let Some(tangent) = &forward.tangent {
        let (inputs, tangents) = tangent.parameters.split_at(tangent.parameters.len() / 2);
        let both = [arguments(inputs, quote!(inputs)), arguments(tangents, quote!(tangents))].concat();
        let results = listed(primitive, tangent, node.clone(), both);
        let function = extra(primitive, quote!(inputs: #nodes, tangents: #nodes), &optional, quote!(#some(#results)));
        fields.extend(quote!(tangents: #function,));
    }
    if !forward.variants.is_empty() {
        let variants = forward.variants.iter().map(|(word, function)| {
            let (tag, results) = (if word == "complex" { quote!(Complex) } else { quote!(Half) }, composed(function));
            let parameters = quote!(signature: #private::Signature<'_>, inputs: #nodes);
            let function = extra(primitive, parameters, &outputs, quote!(#validation #results));
            quote!((#private::Variant::#tag, #function))
        });
        fields.extend(quote!(variants: &[#(#variants),*],));
    }
    if let Some(axes) = &forward.contracted_axes {
        let axes = call(primitive, axes, Vec::new());
        let function =
            extra(primitive, quote!(), &quote!(#private::Contraction), quote!(#private::joined_by_concat(#axes)));
        fields.extend(quote!(contraction: #some(#function),));
    }
    if let Some(bucket) = &forward.bucket {
        let (own_primitive, results) =
            (own_primitive(primitive, bucket), call(primitive, bucket, vec![quote!(inputs)]));
        let body = quote!(#own_primitive #private::on_arrays(::std::boxed::Box::new(move |inputs| #results)));
        let function = extra(primitive, quote!(), &quote!(#private::Bucket), body);
        fields.extend(quote!(bucket: #some(#function),));
    }
    if let Some(samples) = &forward.samples {
        let samples = call(primitive, samples, Vec::new());
        fields.extend(quote!(samples: { fn __samples() -> ::std::vec::Vec<::bprop::Sample> { #samples } __samples },));
    }
    (!fields.is_empty())
        .then(|| quote!(const EXTRAS: #private::Extras = #private::Extras { #fields ..#private::Extras::NONE };))
}

/// Compares parameters with the declared inputs. The checks share one constant, so only the first failure is reported.
fn input_checks(forward: &Forward) -> TokenStream {
    fn whole(function: &Function) -> (&Function, &[Parameter]) {
        (function, &function.parameters)
    }
    let mut lists = match &forward.pass {
        Pass::Element { element: only, .. }
        | Pass::Compose(only)
        | Pass::View(only)
        | Pass::Summation(only)
        | Pass::Handover(only) => vec![whole(only)],
        Pass::Rows(kernel) => vec![(kernel, kernel.row_inputs())],
        Pass::Kernel { infer, kernel, rows } => {
            let rows = rows.iter().flat_map(|rows| [whole(&rows.condition), (&rows.kernel, rows.kernel.row_inputs())]);
            [whole(infer), (kernel, kernel.split_outputs().0)].into_iter().chain(rows).collect()
        }
        Pass::Arrays { infer, kernel, handover } => infer.iter().chain([kernel]).chain(handover).map(whole).collect(),
    };
    lists.extend(forward.meaning.iter().chain(&forward.validate).map(whole));
    lists.extend(forward.variants.iter().map(|(_, function)| whole(function)));
    lists.extend(forward.tangent.iter().map(|tangent| (tangent, &tangent.parameters[..tangent.parameters.len() / 2])));
    let primitive = &forward.primitive;
    let checks = lists.into_iter().map(|(function, parameters)| {
        let each = parameters.iter().enumerate().map(|(position, parameter)| {
            let is_rows = function.signature.ident == "row_kernel";
            let (name, arity) = (parameter.name(), if is_rows { Arity::One } else { Arity::of(&parameter.ty) });
            require(quote!(::bprop::__private::declares(inputs, #position, #name, #arity)), &parameter.ident)
        });
        let (ident, count) = (&function.signature.ident, parameters.len());
        let complete = (ident != "view").then(|| require(quote!(inputs.len() == #count), ident));
        quote!(#(#each)* #complete)
    });
    quote! {
        let inputs = <#primitive as ::bprop::Primitive>::INPUTS;
        let advice = <#primitive as ::bprop::Primitive>::INPUTS_ADVICE;
        #(#checks)*
    }
}

fn require(condition: TokenStream, culprit: &Ident) -> TokenStream {
    let advice = quote!(advice);
    quote_spanned!(culprit.span()=> ::core::assert!(#condition, "{}", #advice);)
}
