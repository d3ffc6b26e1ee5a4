//! Expands a valid primitive into its declaration and its implementation of `Primitive`.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};

use super::ast::{Field, Primitive};
use super::options::{Options, Port};
use super::{construct, rule_types};
use crate::syntax::{Arity, doc_text, name_of, source_location, submit};

pub fn primitive(primitive: &Primitive) -> TokenStream {
    let (item, ident) = (&primitive.item, &primitive.item.ident);
    let (grads, parameters) = (format_ident!("{ident}Grads"), format_ident!("{ident}Parameters"));
    let rule_types = [rule_types::grads(primitive, &grads), rule_types::parameters(primitive, &parameters)];
    let (constructor, extension) = (construct::constructor(primitive), construct::extension_trait(primitive));
    let (declaration, submission) = (declaration(primitive), submit(&format_ident!("DECLARATION")));
    // With one span throughout, a missing forward pass is one error, at the struct's name.
    let bind = quote_spanned!(ident.span()=> <#ident as ::bprop::__private::Forward>::bind);
    let (parameter_values, from_attributes) =
        (rule_types::parameter_values(primitive, &parameters), from_attributes(primitive));
    let inputs = primitive.inputs.iter().map(|port| input(primitive, port));
    let (output, advice) = (primitive.output_type(quote!(V)), inputs_advice(primitive));
    let (fields, types): (Vec<_>, Vec<_>) = primitive.fields.iter().map(|field| (&field.ident, &field.ty)).unzip();
    quote! {
        #[derive(::core::clone::Clone, ::core::fmt::Debug)]
        #item

        #constructor
        #extension

        const _: () = {
            #(#rule_types)*

            static DECLARATION: ::bprop::Declaration = #declaration;
            #submission

            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl ::bprop::Primitive for #ident {
                type Output<V: ::bprop::Operand> = #output;
                type Grads = #grads;
                type Parameters<'call> = #parameters<'call>;
                const INPUTS: &'static [::bprop::__private::InputDeclaration] = &[#(#inputs),*];
                const INPUTS_ADVICE: &'static str = #advice;

                #[inline]
                fn declaration() -> &'static ::bprop::Declaration {
                    &DECLARATION
                }

                #[inline(never)]
                fn __erased(&self) -> &dyn ::bprop::__private::Erased {
                    self
                }

                #[inline]
                fn __parameters(&self) -> #parameters<'_> {
                    #parameter_values
                }
            }

            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl ::bprop::__private::Erased for #ident {
                fn declared(&self) -> &'static ::bprop::Declaration {
                    &DECLARATION
                }

                fn values(&self) -> ::std::vec::Vec<::bprop::AttributeValue> {
                    ::std::vec![#(<#types as ::bprop::Attribute>::to_value(&self.#fields)),*]
                }

                fn fingerprint(&self) -> ::core::primitive::u64 {
                    let state = &mut ::bprop::__private::hasher_of(&DECLARATION);
                    #(<#types as ::bprop::Attribute>::hash_bits(&self.#fields, state);)*
                    ::core::hash::Hasher::finish(state)
                }

                fn equals(&self, other: &dyn ::bprop::__private::Erased) -> bool {
                    match ::bprop::__private::of_same_type::<Self>(other) {
                        ::core::option::Option::Some(_other) => {
                            true #(&& <#types as ::bprop::Attribute>::same_bits(&self.#fields, &_other.#fields))*
                        }
                        ::core::option::Option::None => false,
                    }
                }

                fn shared(&self) -> ::std::sync::Arc<dyn ::bprop::__private::Erased> {
                    ::std::sync::Arc::new(::core::clone::Clone::clone(self))
                }

                fn bound(&self, signature: ::bprop::__private::Signature<'_>) -> ::bprop::Result<::bprop::__private::Binding> {
                    #bind(self, signature)
                }
            }

            #from_attributes
        };
    }
}

fn inputs_advice(primitive: &Primitive) -> String {
    let described = primitive.inputs.iter().map(|Port { ident, arity }| match arity {
        Arity::One => format!("`{ident}`"),
        Arity::Optional => format!("`{ident}` as an `Option`"),
        Arity::Tuple => format!("`{ident}` as a `Vec` or slice"),
    });
    let list = if primitive.inputs.is_empty() { "none".into() } else { described.collect::<Vec<_>>().join(", ") };
    format!("the parameters must be the inputs of `{}`, in order: {list}", primitive.item.ident)
}

fn optional(value: Option<TokenStream>) -> TokenStream {
    value.map_or_else(|| quote!(::core::option::Option::None), |value| quote!(::core::option::Option::Some(#value)))
}

fn input(primitive: &Primitive, input @ Port { ident, arity }: &Port) -> TokenStream {
    let (name, differentiable) = (name_of(ident), primitive.has_gradient(input));
    let domain = primitive.options.domains.iter().find(|domain| domain.ident == *ident);
    let domain = optional(domain.and_then(|domain| domain.value.as_ref()).map(|range| quote!(#range)));
    quote! {
        ::bprop::__private::InputDeclaration {
            name: #name,
            arity: #arity,
            differentiable: #differentiable,
            domain: #domain,
        }
    }
}

fn default_value(field: &Field) -> Option<TokenStream> {
    field.default.as_ref().map(|default| construct::attribute_value(field, default))
}

fn attribute(field: &Field) -> TokenStream {
    let (name, doc, ty) = (name_of(&field.ident), doc_text(&field.attributes), &field.ty);
    let default = optional(default_value(field).map(|value| quote!(|| <#ty as ::bprop::Attribute>::to_value(&#value))));
    quote!(::bprop::__private::AttributeDeclaration { name: #name, doc: #doc, default: #default })
}

fn from_attributes(primitive: &Primitive) -> TokenStream {
    let ident = &primitive.item.ident;
    let fields = primitive.fields.iter().map(|field @ Field { ident, ty, .. }| {
        let (name, default) = (name_of(ident), optional(default_value(field)));
        quote!(#ident: _given.read::<#ty>(#name, #default, <#ty as ::bprop::Attribute>::from_value)?)
    });
    quote! {
        fn __from_attributes(
            _given: &::bprop::__private::Attributes<'_>,
        ) -> ::bprop::Result<::std::boxed::Box<dyn ::bprop::__private::Erased>> {
            ::core::result::Result::Ok(::std::boxed::Box::new(#ident { #(#fields),* }))
        }
    }
}

fn declaration(primitive: &Primitive) -> TokenStream {
    let Options {
        broadcasts,
        effects,
        side_effect_backprop,
        adds_to_output,
        row_sparse_dout,
        sparse_inputs,
        collective,
        ..
    } = primitive.options;
    let ident = &primitive.item.ident;
    let (name, doc, location) = (primitive.name(), doc_text(&primitive.item.attrs), source_location());
    let attributes = primitive.fields.iter().map(attribute);
    let outputs = primitive.outputs.iter().map(|output| name_of(&output.ident));
    let (has_tuple_output, usage) = (primitive.has_tuple_output(), construct::usage(primitive));
    let positions = |set: &Vec<Ident>| {
        let positions = (0..primitive.inputs.len()).filter(|&position| set.contains(&primitive.inputs[position].ident));
        quote!(&[#(#positions),*])
    };
    let (linear, neutral) = (primitive.options.linear.iter().map(positions), positions(&primitive.options.neutral));
    let separable = positions(&primitive.options.separable);
    let instruction = optional(primitive.options.instruction.first().map(|name| {
        let name = name.to_string();
        let variant = quote::format_ident!("{}{}", name[..1].to_uppercase(), name[1..]);
        quote!(::bprop::__private::Instruction::#variant)
    }));
    let batch = optional(primitive.options.batch.as_ref().map(|batch| {
        let [axes, shapes] = [&batch.axes, &batch.shapes]
            .map(|set| (0..primitive.fields.len()).filter(|&position| set.contains(&primitive.fields[position].ident)));
        let (inputs, folds, erased) =
            (positions(&batch.inputs), batch.folds, quote!(::bprop::__private::BatchFunction));
        let function =
            |function| quote!(&#erased(|primitive, inputs| #erased::typed::<#ident>(#function, primitive, inputs)));
        let function = optional(batch.function.as_ref().map(function));
        quote! {
            &::bprop::__private::BatchAxes {
                inputs: #inputs, folds: #folds, axes: &[#(#axes),*], shapes: &[#(#shapes),*], function: #function,
            }
        }
    }));
    let types = primitive.fields.iter().map(|field| &field.ty);
    let forward = quote!(<#ident as ::bprop::__private::Forward>);
    quote! {
        ::bprop::Declaration {
            name: #name,
            doc: #doc,
            usage: #usage,
            module: ::core::module_path!(),
            location: #location,
            inputs: <#ident as ::bprop::Primitive>::INPUTS,
            attributes: &[#(#attributes),*],
            outputs: &[#(#outputs),*],
            has_tuple_output: #has_tuple_output,
            linear: &[#(#linear),*],
            neutral: #neutral,
            separable: #separable,
            instruction: #instruction,
            elementwise: #forward::ELEMENTWISE,
            broadcasts: #broadcasts | #forward::ELEMENTWISE,
            shape_depends_on_data: #forward::SHAPE_DEPENDS_ON_DATA,
            only_watches: #forward::ONLY_WATCHES,
            has_meaning: #forward::HAS_MEANING,
            effects: #effects,
            side_effect_backprop: #side_effect_backprop | #collective,
            collective: #collective,
            batch: #batch,
            adds_to_output: #adds_to_output,
            row_sparse_dout: #row_sparse_dout,
            sparse_inputs: #sparse_inputs,
            holds_payload: false #(| <#types as ::bprop::Attribute>::HOLDS_PAYLOAD)*,
            from_attributes: __from_attributes,
            extras: #forward::EXTRAS,
        }
    }
}
