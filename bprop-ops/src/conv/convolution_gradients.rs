//! The two backward primitives of a convolution, which are alike for every rank.

/// Declares them, beside the constants `SAMPLE`, `INPUT`, `FILTER` and `OUTPUT` of their samples.
macro_rules! gradients_of {
    (
        $Conv:ident, $rank:literal,
        $(#[$input_doc:meta])* $Input:ident $input_name:literal,
        $(#[$filter_doc:meta])* $Filter:ident $filter_name:literal,
    ) => {
        convolution! {
            $rank,
            $(#[$input_doc])*
            #[primitive(
                inputs(dy, w),
                outputs(dx),
                linear(dy),
                linear(w),
                batch(fold(dy), shapes(input_size), with = inputs_of_many_filters),
                methods()
            )]
            pub struct $Input {
                /// The shape of the result, which is that of the convolution's input.
                pub input_size: [usize; $rank + 2],
            }
        }

        #[forward]
        impl $Input {
            fn infer(&self, dy: &Abstract, w: &Abstract) -> Result<Abstract> {
                self.convolution().infer_input(dy, w, &self.input_size)
            }

            fn kernel<T: Real>(&self, dy: In<T>, w: In<T>, dx: Unfilled<T>) -> Result<()> {
                self.convolution().input_gradient(dy, w, dx)
            }

            fn samples() -> Vec<Sample> {
                vec![Sample::new(Self::like(SAMPLE, INPUT.into()), (Sample::floats(OUTPUT), Sample::floats(FILTER)))]
            }
        }

        fn of_many_filters(primitive: &$Conv, inputs: &[Batched]) -> Larger {
            primitive.convolution().of_many_filters(inputs, &|conv, x, w| $Conv::like(conv).call((x, w)))
        }

        fn inputs_of_many_filters(primitive: &$Input, inputs: &[Batched]) -> Larger {
            let shape = with_channels_of(inputs[0].count(), &primitive.input_size);
            primitive.convolution().of_many_filters(inputs, &|conv, dy, w| $Input::like(conv, shape.clone()).call((dy, w)))
        }

        #[bprop($input_name, holomorphic)]
        fn backprop_input(primitive: $Input, dy: Node, w: Node, dout: Node) -> Grads {
            let conv = primitive.convolution();
            Grads { dy: $Conv::like(conv).call((dout, w)), w: $Filter::like(conv, w.shape()).call((dy, dout)) }
        }

        convolution! {
            $rank,
            $(#[$filter_doc])*
            #[primitive(inputs(dy, x), outputs(dw), linear(dy), linear(x), batch(with = filter_of_each), methods())]
            pub struct $Filter {
                /// The shape of the filter.
                pub filter_size: [usize; $rank + 2],
            }
        }

        #[forward]
        impl $Filter {
            fn infer(&self, dy: &Abstract, x: &Abstract) -> Result<Abstract> {
                self.convolution().infer_filter(dy, x, &self.filter_size)
            }

            fn kernel<T: Real>(&self, dy: In<T>, x: In<T>, dw: Unfilled<T>) -> Result<()> {
                self.convolution().filter_gradient(dy, x, dw)
            }

            fn samples() -> Vec<Sample> {
                vec![Sample::new(Self::like(SAMPLE, FILTER.into()), (Sample::floats(OUTPUT), Sample::floats(INPUT)))]
            }
        }

        fn filter_of_each(primitive: &$Filter, inputs: &[Batched]) -> Larger {
            let (mut grouped, count) = (primitive.clone(), inputs[0].count());
            (grouped.group, grouped.filter_size[0]) = (grouped.group * count, grouped.filter_size[0] * count);
            Some(vec![grouped.call((joined_along(&inputs[0], 1), joined_along(&inputs[1], 1)))])
        }

        #[bprop($filter_name, holomorphic)]
        fn backprop_filter(primitive: $Filter, dy: Node, x: Node, dout: Node) -> Grads {
            let conv = primitive.convolution();
            Grads { dy: $Conv::like(conv).call((x, dout)), x: $Input::like(conv, x.shape()).call((dy, dout)) }
        }
    };
}
pub(super) use gradients_of;
