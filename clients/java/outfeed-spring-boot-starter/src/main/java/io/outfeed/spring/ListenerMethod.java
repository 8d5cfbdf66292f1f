package io.outfeed.spring;

import io.outfeed.client.Event;
import io.outfeed.client.Query;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.springframework.aop.framework.autoproxy.AutoProxyUtils;
import org.springframework.aop.scope.ScopedProxyUtils;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.core.MethodIntrospector;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.scheduling.annotation.Async;
import org.springframework.transaction.annotation.Propagation;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.util.ReflectionUtils;

/** A bean's method that has {@link OutfeedListener}, with its placeholders resolved. */
record ListenerMethod(Object bean, Method method, OutfeedListener settings, String name, Query query) {
  static List<ListenerMethod> findAll(ConfigurableListableBeanFactory beans) {
    var found = new ArrayList<ListenerMethod>();
    for (String beanName : beans.getBeanNamesForType(Object.class)) {
      Class<?> type = AutoProxyUtils.determineTargetClass(beans, beanName);
      if (type == null || ScopedProxyUtils.isScopedTarget(beanName) || type.getName().startsWith("org.springframework.")) {
        continue;
      }
      MethodIntrospector.MetadataLookup<OutfeedListener> lookup =
          method -> AnnotatedElementUtils.findMergedAnnotation(method, OutfeedListener.class);
      MethodIntrospector.selectMethods(type, lookup).forEach((method, settings) -> {
        check(type, method, settings);
        found.add(of(beans, beans.getBean(beanName), method, settings));
      });
    }
    return found;
  }

  void invoke(Event event) throws Exception {
    try {
      method.invoke(bean, event);
    } catch (InvocationTargetException e) {
      ReflectionUtils.rethrowException(e.getCause());
    }
  }

  private static void check(Class<?> type, Method method, OutfeedListener settings) {
    // A method that returns a future would still be at work when its checkpoint moved.
    if (method.getReturnType() != void.class || !List.of(method.getParameterTypes()).equals(List.of(Event.class))) {
      throw new IllegalStateException("@OutfeedListener needs a void method with one " + Event.class.getName() + ": " + method);
    }
    for (var annotated : List.of(method, type)) {
      if (AnnotatedElementUtils.hasAnnotation(annotated, Async.class)) {
        throw new IllegalStateException("@OutfeedListener cannot be @Async, or its checkpoint would pass unhandled events: " + method);
      }
    }
    Transactional own = AnnotatedElementUtils.findMergedAnnotation(method, Transactional.class);
    own = own == null ? AnnotatedElementUtils.findMergedAnnotation(type, Transactional.class) : own;
    var leaving = List.of(Propagation.REQUIRES_NEW, Propagation.NOT_SUPPORTED, Propagation.NEVER);
    if (!settings.atLeastOnce() && own != null && leaving.contains(own.propagation())) {
      throw new IllegalStateException("@OutfeedListener with " + own.propagation()
          + " would leave the checkpoint's transaction; remove that, or set atLeastOnce: " + method);
    }
  }

  private static ListenerMethod of(ConfigurableListableBeanFactory beans, Object bean, Method method, OutfeedListener settings) {
    Method invocable = AopUtils.selectInvocableMethod(method, bean.getClass());
    ReflectionUtils.makeAccessible(invocable);
    Query query = Query.types(resolve(beans, settings.types()))
        .withEventTypes(resolve(beans, settings.eventTypes()))
        .withTenants(resolve(beans, settings.tenants()))
        .withEntities(resolve(beans, settings.entities()))
        .withChanged(resolve(beans, settings.changed()))
        .withState(settings.state())
        .withFromNow(settings.fromNow());
    return new ListenerMethod(bean, invocable, settings, resolve(beans, settings.name())[0], query);
  }

  private static String[] resolve(ConfigurableListableBeanFactory beans, String... values) {
    return Arrays.stream(values).map(beans::resolveEmbeddedValue).toArray(String[]::new);
  }
}
